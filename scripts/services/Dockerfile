# The images of the tests of services. Like the public ones, the servers start as root and change user.
FROM localhost/cofferdam-base:trixie AS servers
RUN mkdir -p /etc/postgresql-common && echo 'create_main_cluster = false' >/etc/postgresql-common/createcluster.conf \
 && apt-get update -qq \
 && apt-get install -y -qq --no-install-recommends -o Dpkg::Options::=--force-unsafe-io -o Dpkg::Options::=--force-confold \
    postgresql redis-server \
 && apt-get clean && rm -r /var/lib/apt/lists/* && ln -s /usr/lib/postgresql/*/bin /opt/postgresql
ENV PATH=/opt/postgresql:$PATH

FROM servers AS postgres
COPY postgres.sh /entrypoint
ENV PGDATA=/var/lib/postgresql/data
VOLUME /var/lib/postgresql/data
STOPSIGNAL SIGINT
ENTRYPOINT ["/entrypoint"]
CMD ["postgres"]

FROM servers AS redis
COPY redis.sh /entrypoint
VOLUME /data
WORKDIR /data
HEALTHCHECK --interval=1s --retries=60 CMD ["redis-cli", "ping"]
ENTRYPOINT ["/entrypoint"]
CMD ["redis-server", "--protected-mode", "no"]

# What a project works in: a Docker engine, and the libraries that its tests use.
FROM servers AS tools
RUN apt-get update -qq \
 && apt-get install -y -qq --no-install-recommends -o Dpkg::Options::=--force-unsafe-io \
    busybox-static docker-buildx docker-cli docker-compose docker.io iptables python3-pip \
 && apt-get clean && rm -r /var/lib/apt/lists/* \
 && PIP_CERT=/etc/ssl/certs/ca-certificates.crt pip install --quiet --no-cache-dir --break-system-packages \
    --root-user-action=ignore flask==3.1.2 'psycopg[binary]==3.2.10' pytest==8.4.2 redis==6.4.0 testcontainers==4.13.0
