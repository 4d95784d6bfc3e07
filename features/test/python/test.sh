#!/bin/bash
set -e
# shellcheck source=/dev/null
. dev-container-features-test-lib

makes_an_environment() (
  cd "$(mktemp -d)" && python -m venv one && one/bin/pip --version && uv venv --no-cache two
)

for tool in python python3 pip uv; do
  check "$tool runs" "$tool" --version
  check "a login shell finds the same $tool" test "$(bash -lc "command -v $tool")" = "$(command -v $tool)"
done
path() { python -c "import sysconfig; print(sysconfig.get_path('$1'))"; }
check "any user can install packages" test -w "$(path purelib)" -a -w "$(path scripts)"
check "the headers are there" test -f "$(path include)/Python.h"
check "venv and uv make environments" makes_an_environment
reportResults
