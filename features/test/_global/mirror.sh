#!/bin/bash
set -ex
export EXPECTED_MODULES=cowsay EXPECTED_BINS="greet spare" EXPECTED_CLIS=gemini
# The other scenario has `tools`, whose one download is the gh that `agent` installs here.
for test in each/*.sh; do [ "$test" = each/tools.sh ] || bash "$test"; done
test "$(command -v cargo) $(command -v node) $(command -v gh)" = "/opt/cargo/bin/cargo /opt/node/bin/node /usr/local/bin/gh"
test "$(node --version)" = "$(/opt/agent/bin/node --version)"
realpath "$(command -v python)" | grep ^/opt/python-builds/
test ! -e /usr/local/bin/claude
test "$(id -u jenkins)" = 1000
