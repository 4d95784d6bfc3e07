#!/usr/bin/env bash
# Real package managers, each with an empty cache, in plain Docker and in a sandbox on the default network.
# $MANAGERS chooses among them.
set -euo pipefail
top=$(cd "$(dirname "$0")/../.." && pwd)
# shellcheck source=scripts/lib/bench.sh
. "$top/scripts/lib/bench.sh"

image=localhost/cofferdam-bench-packages:1
docker build --quiet --tag "$image" - >/dev/null <<'DOCKERFILE'
FROM localhost/cofferdam-base:trixie
ENV NODE_EXTRA_CA_CERTS=/etc/ssl/certs/ca-certificates.crt SSL_CERT_FILE=/etc/ssl/certs/ca-certificates.crt
RUN echo force-unsafe-io >/etc/dpkg/dpkg.cfg.d/unsafe-io && apt-get update -qq \
 && apt-get install -y -qq --no-install-recommends cargo npm python3-venv sudo \
 && npm install --global --prefix /opt/node npm@11 pnpm@10 \
 && python3 -m venv /opt/python && /opt/python/bin/pip install uv \
 && rm -r /var/lib/apt/lists/* /root/.npm
ENV PATH=$PATH:/opt/python/bin
DOCKERFILE

mkdir project
cd project
git -C "$top" archive HEAD Cargo.toml Cargo.lock crates | tar -x
echo '{"dependencies": {"@babel/preset-env": "7", "eslint": "8", "express": "4", "jest": "29", "typescript": "5",
  "webpack": "5", "webpack-dev-server": "5"}}' >package.json
printf '%s\n' jupyterlab pandas matplotlib >requirements.in
plain="docker run --rm --volume $PWD:/project --workdir /project $image"
docker run --rm --volume "$PWD:/project" --workdir /project --user "$(id -u)" --env HOME=/tmp "$image" sh -c '
  npm install --package-lock-only && /opt/node/bin/pnpm install --lockfile-only --store-dir /tmp/store &&
  uv pip compile requirements.in --output-file requirements.txt' >/dev/null 2>&1

# Both sides write to the container's own layer, which is new each time.
# shellcheck disable=SC2016
anew='mkdir /tmp/run && cp -r * /tmp/run && cd /tmp/run && export HOME=$PWD CARGO_HOME=$PWD/.cargo'
declare -A installs=(
  [npm9]='npm ci --no-audit'
  [npm11]='/opt/node/bin/npm ci --no-audit'
  [pnpm]='/opt/node/bin/pnpm install --frozen-lockfile --ignore-scripts'
  [pip]='pip install --no-compile --target site -r requirements.txt'
  [uv]='uv pip install --target site -r requirements.txt'
  [cargo]='cargo fetch --locked'
  [apt]='sudo apt-get update && sudo apt-get install -y --no-install-recommends ffmpeg'
)

for manager in ${MANAGERS:-npm9 npm11 pnpm pip uv cargo apt}; do
  install="sh -c '$anew && ${installs[$manager]}'"
  options="--rm --name $manager --image $image"
  [ "$manager" != apt ] || options+=" --sudo"
  race 3 "$manager in Docker" "$plain $install" "$manager in a sandbox" "cofferdam run $options -- $install"
  cofferdam net log --name "$manager" --json |
    awk -v label="$manager: connections refused or failed" '!/"verdict":"allowed"/ { count++ }
      END { printf "%s\t%d\tof %d\n", label, count, NR }'
done
