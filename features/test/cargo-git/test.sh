#!/bin/bash
set -e
# shellcheck source=/dev/null
. dev-container-features-test-lib

check "no build folder is left" test ! -e /var/tmp/cargo-git
for binary in ${EXPECTED_BINS:-}; do
  check "$binary is in /usr/local/bin" test -x "/usr/local/bin/$binary"
  check "a login shell finds $binary" bash -lc "command -v $binary"
done
reportResults
