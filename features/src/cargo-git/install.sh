#!/bin/sh
set -euf
# shellcheck source=features/src/cargo-git/helpers.sh
. ./helpers.sh
require_debian

[ -n "$URL$REVISION$PACKAGE$BINS" ] || exit 0
[ -n "$URL" ] || fail "set the option url to the repository's URL"
[ -n "$PACKAGE" ] || fail "set the option package to the package's name"
case ${#REVISION}:$REVISION in
  *:*[!0-9a-fA-F]*) false ;;
  40:*) ;;
  *) false ;;
esac || fail "the option revision is '$REVISION'; give all 40 digits of a commit ID, which nobody can move"

apt_install ca-certificates gcc libc6-dev
command -v cargo >/dev/null || apt_install cargo

# Downloads and build products stay out of the image, where they would belong to root.
# The path is fixed, because it ends up in the binaries.
work=/var/tmp/cargo-git
mkdir $work
settings=${CARGO_HOME:-$HOME/.cargo}/config.toml
[ ! -f "$settings" ] || cp "$settings" "$work/"
export CARGO_HOME="$work" CARGO_TARGET_DIR="$work/target"

set --
for bin in $(printf '%s' "$BINS" | tr , ' '); do set -- "$@" "--bin=$bin"; done
cargo_install --locked --no-track --root /usr/local "--git=$URL" "--rev=$REVISION" "$@" -- "$PACKAGE"
rm -rf "$work"
