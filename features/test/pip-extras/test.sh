#!/bin/bash
set -e
# shellcheck source=/dev/null
. dev-container-features-test-lib

# To a user who cannot enter /root, everything in it seems absent.
if [ -x /root ]; then
  check "no cache is left" test ! -e /root/.cache/pip
fi
for module in ${EXPECTED_MODULES:-}; do
  check "python3 imports $module" python3 -c "import $module"
  check "a login shell's python3 does too" bash -lc "python3 -c 'import $module'"
done
reportResults
