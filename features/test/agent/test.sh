#!/bin/bash
set -e
# shellcheck source=/dev/null
. dev-container-features-test-lib

for tool in ${EXPECTED_CLIS:-claude codex gemini opencode} node npm npx uv git gh rg; do
  check "$tool runs" "$tool" --version
  check "a login shell finds $tool" bash -lc "command -v $tool"
done
check "the agent's Python has mcp" agent-python -c 'import mcp'
check "the agent's Python has pip" agent-python -m pip --version
check "sudo is there" test -u /usr/bin/sudo
check "the user agent has uid 1000" test "$(id -u agent)" = 1000
check "the user agent owns /workspace" test "$(stat -c %u /workspace)" = 1000
check "the project's own tools come first" test "${PATH##*:}" = /opt/agent/bin
reportResults
