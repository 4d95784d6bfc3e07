#!/bin/bash
# Runs after two installs: with other values ($GREETING), then with the defaults ($GREETING__DEFAULT).
set -e
# shellcheck source=/dev/null
. dev-container-features-test-lib

check "the later install wins" test "$(greet-FEATURE_ID)" = "$GREETING__DEFAULT"
reportResults
