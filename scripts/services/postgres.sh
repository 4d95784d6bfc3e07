#!/bin/sh
set -eu
if [ "$(id -u)" = 0 ]; then
  mkdir -p "$PGDATA"
  chown -R postgres:postgres "$PGDATA"
  chmod 700 "$PGDATA"
  exec setpriv --reuid postgres --regid postgres --init-groups "$0" "$@"
fi
if [ ! -s "$PGDATA/PG_VERSION" ]; then
  echo "${POSTGRES_PASSWORD:?is not set, and a new database needs it}" >/tmp/password
  initdb --no-sync --auth-local=trust --auth-host=scram-sha-256 --pwfile=/tmp/password >/dev/null
  echo 'host all all all scram-sha-256' >>"$PGDATA/pg_hba.conf"
  echo "listen_addresses = '*'" >>"$PGDATA/postgresql.conf"
  for script in /docker-entrypoint-initdb.d/*.sql; do
    [ ! -f "$script" ] || postgres --single postgres <"$script" >/dev/null
  done
fi
exec "$@"
