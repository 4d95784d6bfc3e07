#!/bin/bash
set -e
# shellcheck source=/dev/null
. dev-container-features-test-lib

check "no package list is left" test -z "$(find /var/lib/apt/lists -type f)"
for package in ${EXPECTED_PACKAGES:-}; do
  check "$package is installed" dpkg-query --status "$package"
done
reportResults
