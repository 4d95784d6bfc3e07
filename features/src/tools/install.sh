#!/bin/sh
set -euf
# shellcheck source=features/src/tools/helpers.sh
. ./helpers.sh
# shellcheck source=features/src/tools/gh.sh
. ./gh.sh
require_debian

# shellcheck disable=SC2046
apt_install g++ gcc libc6-dev make pkg-config patch python3-pip python-is-python3 \
  jq less nano openssh-client procps unzip vim-tiny xz-utils $(gh_packages "$GHVERSION")
install_gh "$GHVERSION" "$GHMIRROR"
