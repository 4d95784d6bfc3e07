#!/bin/sh
set -euf
# shellcheck source=features/src/rust/helpers.sh
. ./helpers.sh
require_debian

export RUSTUP_HOME=/opt/rustup CARGO_HOME=/opt/cargo PATH="/opt/cargo/bin:$PATH"
extras=$(printf '%s' "$COMPONENTS" | tr , ' ')

from_distribution() {
  set -- gcc libc6-dev ca-certificates rustc cargo
  for component in $extras; do
    case $component in
      clippy) set -- "$@" rust-clippy ;;
      *) set -- "$@" "$component" ;;
    esac
  done
  apt_install "$@"
}

from_vendor() {
  apt_install gcc libc6-dev ca-certificates curl
  export RUSTUP_DIST_SERVER="${MIRROR%/}"
  installer=$RUSTUP_DIST_SERVER/rustup/archive/$RUSTUPVERSION/$machine-unknown-linux-gnu/rustup-init
  fetch_verified "$installer" rustup-init "$installer.sha256"
  chmod 755 rustup-init
  ./rustup-init -y --quiet --no-modify-path --profile minimal --default-toolchain none
  rm rustup-init
  set --
  for component in $extras; do set -- "$@" --component "$component"; done
  # rustup checks each archive against the release's manifest.
  rustup_run toolchain install --no-self-update "$@" -- "$VERSION"
  rustup_run default -- "$VERSION"
}

mkdir -p $RUSTUP_HOME $CARGO_HOME/bin
if [ "$VERSION" = system ]; then from_distribution; else from_vendor; fi
# The image may run under any uid, and both tools write here.
chmod -R a+rwX $RUSTUP_HOME $CARGO_HOME
on_login rust "export RUSTUP_HOME=$RUSTUP_HOME CARGO_HOME=$CARGO_HOME PATH=\"$CARGO_HOME/bin:\$PATH\""
