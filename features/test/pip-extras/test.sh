#!/bin/bash
set -e
# shellcheck source=/dev/null
. dev-container-features-test-lib

# The scenario installs cowsay.
check "python3 imports the package" python3 -c 'import cowsay'
check "its program runs" cowsay -t moo
check "a login shell finds its program" bash -lc 'cowsay -t moo'
reportResults
