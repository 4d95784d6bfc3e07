#!/bin/bash
set -e
# shellcheck source=/dev/null
. dev-container-features-test-lib

builds() (
  cd "$(mktemp -d)" && echo 'int main(void) { return 0; }' | tee c.c >cxx.cc && make c cxx && ./c && ./cxx
)

check "make builds C and C++" builds
for command in 'gh --version' 'jq --version' 'less --version' 'nano --version' 'pip --version' \
  'pkg-config --version' 'python --version' 'unzip -v' 'vi --version'; do
  check "$command" sh -c "$command"
done
# It would not start under a uid that has no account.
check "ssh is there" command -v ssh
reportResults
