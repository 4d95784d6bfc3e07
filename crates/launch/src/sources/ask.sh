#!/bin/sh
# Prints where each of an image's package managers fetches from. It runs with no network, so a tool that has
# no way to be asked gives its answer in the error of a fetch. Each line starts with the kind of its source.
export HOME=/tmp COLUMNS=999 CARGO_HOME="${CARGO_HOME:-/tmp/cargo}" CARGO_NET_RETRY=0 GOTOOLCHAIN=local
cd /tmp || exit

# ask KIND PATTERN PROGRAM ARGUMENT... keeps the first lines that match.
ask() {
  kind=$1 pattern=$2
  shift 2
  command -v "$1" >/dev/null || return 0
  "$@" 2>&1 </dev/null | grep -E -e "$pattern" | head -n 32 | sed "s/^/$kind /" &
}

crate() {
  mkdir -p crate/src && : >crate/src/lib.rs
  printf '[package]\nname = "a"\nversion = "0.1.0"\n[dependencies]\nb = "1"\n' >crate/Cargo.toml
  [ -w "$CARGO_HOME" ] || { mkdir cargo && cp "$CARGO_HOME"/config* cargo/; CARGO_HOME=/tmp/cargo; }
  cargo fetch --manifest-path crate/Cargo.toml
}

checksums() { echo "https://$(go env GOSUMDB | cut -d+ -f1 | grep '\.')"; }

# shellcheck disable=SC2016
ask other . apt-get indextargets --no-release-info --format '$(REPO_URI)'
ask other '^http' cat /etc/apk/repositories
ask other '^http' npm config get registry
ask other '^http' yarn config get registry
ask python 'Base URL' python3 -m pip install --help
ask python 'index-url' python3 -m pip config list
ask python 'default package index' uv help pip install
ask cargo 'failed to (download from|fetch)' crate
ask other 'could not download' rustup check
ask other '^http' go env GOPROXY
command -v go >/dev/null && ask other '^https://.' checksums
ask other '^http' gem sources
ask other 'repositories.*url' composer config --global --list
ask other '^ *http' dotnet nuget list source
ask other '^ *-? *(channel_alias: )?http' conda config --show channel_alias default_channels
ask other 'from/to' mvn --batch-mode help:help
wait
