#!/bin/bash
# Runs in the image that scenarios.json describes under this file's name.
set -e
# shellcheck source=/dev/null
. dev-container-features-test-lib

check "it prints the chosen greeting" test "$(greet-FEATURE_ID)" = "good day"
reportResults
