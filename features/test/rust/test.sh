#!/bin/bash
set -e
# shellcheck source=/dev/null
. dev-container-features-test-lib

builds() (
  cd "$(mktemp -d)" && cargo init --quiet --vcs none --name hello && cargo run --quiet | grep Hello
)

check "cargo builds a program" builds
check "cargo can write its caches" test -w "$CARGO_HOME"
check "clippy runs" cargo clippy --version
check "rustfmt runs" rustfmt --version
check "a login shell finds cargo" bash -lc 'cargo --version'
reportResults
