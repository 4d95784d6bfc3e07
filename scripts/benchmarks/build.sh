#!/usr/bin/env bash
# `build` of a base and three small Features, beside the reference CLI.
set -euo pipefail
# shellcheck source=scripts/lib/bench.sh
. "$(dirname "$0")/../lib/bench.sh"

configure project
cd project
reference="devcontainer build --workspace-folder . --image-name localhost/cofferdam-bench"
race 10 "reference CLI: warm build" "$reference" "warm build" "cofferdam build"
race 3 "reference CLI: build --no-cache" "$reference --no-cache" "build --no-cache" "cofferdam build --no-cache"
docker rmi localhost/cofferdam-bench >/dev/null
