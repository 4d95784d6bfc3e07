#!/usr/bin/env bash
# A warm start in a linked worktree, with git isolation and the broker on, and `exec`.
set -euo pipefail
# shellcheck source=scripts/lib/bench.sh
. "$(dirname "$0")/../lib/bench.sh"

repository tiny 100
repository small 5000
repository large 50000
configure tiny-task
configure small-task
cd small-task
cofferdam build >/dev/null
cofferdam -C ../tiny-task build >/dev/null
echo '{"network": {"allowedDomains": [], "deniedDomains": []},
  "filesystem": {"denyRead": [], "allowWrite": ["."], "denyWrite": []}}' >../srt.json

race 40 \
  "docker run --rm --network none IMAGE true" "docker run --rm --network none $image true" \
  "no engine: run -- true, with a devcontainer.json" "cofferdam run --engine native --name native -- true" \
  "the same, at 100 files and refs" "cofferdam -C ../tiny-task run --engine native -- true" \
  "run --image IMAGE -- true" "cofferdam run --name plain --image $image -- true" \
  "run -- true, with a devcontainer.json" "cofferdam run -- true" \
  "run --rm --image IMAGE -- true" "cofferdam run --rm --image $image -- true" \
  "sandbox-runtime: srt true" "srt --settings ../srt.json true"
race 40 \
  "run, at 5,000 files and refs" "cofferdam run --name plain --image $image -- true" \
  "run, at 50,000 files and refs" "cofferdam -C ../large-task run --image $image -- true"

reference="--workspace-folder . --id-label bench=$work"
race 5 "reference CLI: up and exec, on a new container" \
  "sh -c 'devcontainer up $reference --remove-existing-container && devcontainer exec $reference true'"
cofferdam run --detach -- sleep 600 >/dev/null
race 20 \
  "docker exec true" "docker exec $(docker ps --quiet --filter "label=bench=$work") true" \
  "exec true" "cofferdam exec true" \
  "reference CLI: exec true" "devcontainer exec $reference true"
