#!/bin/bash
set -e
# shellcheck source=/dev/null
. dev-container-features-test-lib

builds() (
  cd "$(mktemp -d)" && go mod init hello &&
    echo 'package main; func main() { println("hello") }' >main.go && go build && ./hello
)

check "go builds a program" builds
check "go is in /usr/local/go" test "$(command -v go)" = /usr/local/go/bin/go
check "go can keep modules" test -w "$(go env GOPATH)"
check "a login shell finds go" bash -lc 'go version'
reportResults
