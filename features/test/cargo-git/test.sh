#!/bin/bash
set -e
# shellcheck source=/dev/null
. dev-container-features-test-lib

# The scenario installs the binary greet from the first of two commits, and leaves out the binary spare.
check "the binary is built from the given revision" test "$(greet)" = first
check "a login shell finds it" bash -lc greet
check "other binaries are left out" test ! -e /usr/local/bin/spare
reportResults
