#!/bin/bash
set -ex
export EXPECTED_MODULES=cowsay EXPECTED_BINS="greet spare" EXPECTED_CLIS=gemini
for test in each/*.sh; do bash "$test"; done
test "$(command -v cargo) $(command -v node)" = "/opt/cargo/bin/cargo /opt/agent/bin/node"
test ! -e /usr/local/bin/claude
test "$(id -u jenkins)" = 1000
