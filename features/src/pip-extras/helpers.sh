# shellcheck shell=sh
# Every network step goes through this file, so that it times out when it stalls and is
# tried five times at most. Features cannot share files: each has an identical copy.

connect_seconds=20
stall_seconds=60

fail() {
  printf 'error: %s\n' "$*" >&2
  exit 1
}

# Refuses any other base. Sets arch (amd64, arm64), machine (x86_64, aarch64) and node_arch (x64, arm64).
# shellcheck disable=SC2034
require_debian() {
  grep -Eqs '^ID(_LIKE)?=.*(debian|ubuntu)' /etc/os-release ||
    fail "this Feature installs on Debian and Ubuntu only; choose a base image of either family"
  arch=$(dpkg --print-architecture)
  case $arch in
    amd64) machine=x86_64 node_arch=x64 ;;
    arm64) machine=aarch64 node_arch=arm64 ;;
    *) fail "this Feature installs on amd64 and arm64 only, and the base image is $arch" ;;
  esac
}

# retry COMMAND...
retry() {
  for try in 1 2 3 4; do
    "$@" && return
    printf 'try %s of 5 failed: %s\n' "$try" "$1" >&2
    sleep "$try"
  done
  "$@" || fail "gave up after 5 tries: $1"
}

# fetch URL FILE
fetch() {
  printf 'fetching %s\n' "${1##*/}" >&2
  retry fetch_once "$@"
}

fetch_once() {
  curl --fail --silent --show-error --location --globoff --connect-timeout "$connect_seconds" \
    --speed-limit 1024 --speed-time "$stall_seconds" --output "$2" --url "$1"
}

# fetch_verified URL FILE SUMS_URL. The SHA-256 at SUMS_URL stands alone, or beside the file's name.
fetch_verified() {
  fetch "$3" "$2.sums"
  expected=$(awk -v name="${1##*/}" '{ sub(/\r$/, ""); sub(/^.*[*\/]/, "", $2) }
    NF == 1 || $2 == name { print tolower($1); exit }' "$2.sums")
  rm "$2.sums"
  [ -n "$expected" ] || fail "${3##*/} holds no checksum for ${1##*/}; check the version and the mirror"
  fetch "$1" "$2"
  [ "$(sha256sum <"$2")" = "$expected  -" ] || fail "${1##*/} does not match its published checksum; check the mirror"
}

# apt_install PACKAGE... installs those that are missing.
apt_install() {
  apt_add "$@"
  apt_clean
}

# apt_add PACKAGE... does the same, and leaves the lists for a later apt_clean.
apt_add() {
  for package; do
    shift
    [ "$(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] || set -- "$@" "$package"
  done
  [ $# -eq 0 ] || retry apt_try "$@"
}

apt_clean() {
  apt-get clean
  find /var/lib/apt/lists -mindepth 1 -delete
}

# A base may list a dead repository that these packages do not need, so only the install decides.
apt_try() {
  apt_get update || true
  apt_get install --yes --no-install-recommends -o Dpkg::Options::=--force-unsafe-io "$@"
}

apt_update() {
  retry apt_get update
}

# apt_first PACKAGE... prints the first that can be installed. It needs apt_update.
apt_first() {
  for package; do
    LC_ALL=C apt-cache policy "^$package\$" | grep -q 'Candidate: [0-9]' && echo "$package" && return
  done
  return 1
}

apt_get() {
  DEBIAN_FRONTEND=noninteractive apt-get -q -o Acquire::Retries=0 -o Acquire::http::Timeout="$stall_seconds" "$@"
}

# npm_run ARGUMENT... Node and pip bring roots of their own, which lack those added to the image.
npm_run() (
  export NODE_EXTRA_CA_CERTS="${NODE_EXTRA_CA_CERTS:-/etc/ssl/certs/ca-certificates.crt}"
  cache=$(mktemp -d)
  trap 'rm -rf "$cache"' EXIT
  retry npm --cache "$cache" --fetch-retries 0 --fetch-timeout "${stall_seconds}000" \
    --no-audit --no-fund --no-update-notifier "$@"
)

# pip_install PYTHON ARGUMENT...
pip_install() (
  export REQUESTS_CA_BUNDLE="${REQUESTS_CA_BUNDLE:-/etc/ssl/certs/ca-certificates.crt}"
  python=$1
  shift
  retry "$python" -m pip install --retries 0 --timeout "$stall_seconds" \
    --no-cache-dir --no-input --disable-pip-version-check --quiet "$@"
)

# uv_run ARGUMENT...
uv_run() (
  export SSL_CERT_FILE="${SSL_CERT_FILE:-/etc/ssl/certs/ca-certificates.crt}"
  export UV_HTTP_RETRIES=0 UV_HTTP_TIMEOUT="$stall_seconds" UV_NO_CACHE=1 UV_NO_PROGRESS=1
  retry uv "$@"
)

# cargo_install ARGUMENT...
cargo_install() (
  export CARGO_NET_RETRY=0 CARGO_HTTP_TIMEOUT="$stall_seconds"
  retry cargo install "$@"
)

# rustup_run ARGUMENT...
rustup_run() (
  export RUSTUP_MAX_RETRIES=0 RUSTUP_DOWNLOAD_TIMEOUT="$stall_seconds"
  retry rustup "$@"
)

# on_login NAME LINE has login shells run LINE. Debian's /etc/profile discards the image's PATH.
on_login() {
  mkdir -p /etc/profile.d
  printf '%s\n' "$2" >"/etc/profile.d/$1.sh"
}
