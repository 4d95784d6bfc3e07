#!/bin/bash
set -e
# shellcheck source=/dev/null
. dev-container-features-test-lib

check "the client runs" docker --version
check "the engine runs" dockerd --version
check "containerd runs" containerd --version
check "Compose is a plugin" docker compose version
check "kind runs" kind version
check "kubectl runs" kubectl version --client
check "a login shell finds them" bash -lc 'command -v docker && command -v kind && command -v kubectl'
check "the group docker exists" getent group docker
reportResults
