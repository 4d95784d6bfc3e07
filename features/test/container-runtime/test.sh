#!/bin/bash
set -e
# shellcheck source=/dev/null
. dev-container-features-test-lib

for command in 'docker --version' 'dockerd --version' 'containerd --version' 'kubectl version --client' \
  "${EXPECTED_COMPOSE:-docker compose} version" ${EXPECTED_KIND-"kind version"}; do
  check "$command" sh -c "$command"
  check "$command, in a login shell" bash -lc "$command"
done
check "the group docker exists" getent group docker
reportResults
