#!/bin/bash
# Runs in an image that has this Feature with its default options.
set -e
# shellcheck source=/dev/null
. dev-container-features-test-lib

check "it prints the default greeting" test "$(greet-FEATURE_ID)" = hello
reportResults
