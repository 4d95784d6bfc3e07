# shellcheck shell=bash
# An image with the everyday tools that must work behind the broker.
if ! docker image inspect localhost/cofferdam-network-tools:1 >/dev/null 2>&1; then
  say "building an image with cargo, gh, go, java, npm, pip and ssh"
  docker build --quiet --tag localhost/cofferdam-network-tools:1 - >/dev/null <<'DOCKERFILE'
FROM localhost/cofferdam-base:trixie
RUN apt-get update -qq \
 && apt-get install -y -qq --no-install-recommends -o Dpkg::Options::=--force-unsafe-io \
    cargo default-jre-headless gh golang-go npm openssh-client python3-pip \
 && apt-get clean && rm -r /var/lib/apt/lists/*
DOCKERFILE
fi
