#!/bin/bash
set -e
# shellcheck source=/dev/null
. dev-container-features-test-lib

# The uid may have no home.
HOME=$(mktemp -d)
export HOME

# The tests may have no network, so a download of the headers would fail.
builds_an_addon() (
  cd "$(mktemp -d)" &&
    echo '{"name": "addon", "version": "1.0.0"}' >package.json &&
    echo '{"targets": [{"target_name": "addon", "sources": ["addon.c"]}]}' >binding.gyp &&
    printf '#include <node_api.h>\nNAPI_MODULE_INIT() { return exports; }\n' >addon.c &&
    npm install --offline --no-audit && node -e 'require("./build/Release/addon")'
)

installs_globally() (
  cd "$(mktemp -d)" &&
    echo '{"name": "greeter", "version": "1.0.0", "bin": "greet.js"}' >package.json &&
    printf '#!/usr/bin/env node\n' >greet.js &&
    npm install --global --offline --no-audit . && greeter && npm uninstall --global --offline greeter
)

for tool in node npm npx pnpm yarn; do
  check "$tool runs" "$tool" --version
  check "a login shell finds $tool" bash -lc "command -v $tool"
done
check "any user can install a global package" installs_globally
if [ -n "${EXPECTED_ADDONS:-}" ]; then check "npm builds an addon" builds_an_addon; fi
reportResults
