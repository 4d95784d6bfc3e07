#!/bin/bash
# A stand-in for firstmate: `spawn HARNESS ID LAUNCH [OPTION]...`, `classify TTY SESSION`,
# `pipeline ID ARGUMENT...` and `teardown ID`. $KIND and $MODE describe the task.
set -euo pipefail
STATE=$FM_ROOT/state DATA=$FM_ROOT/data CONFIG=$FM_ROOT/config
# shellcheck source=integrations/firstmate/fm-container-lib.sh
. "$FM_ROOT/bin/fm-container-lib.sh"

case $1 in
  spawn)
    mkdir -p "$DATA/$3" "$STATE/$3.git-hooks"
    echo "the brief of $3" >"$DATA/$3/launch-brief.md"
    # shellcheck disable=SC2016
    printf '#!/bin/sh\necho Hooked >>"$1"\n' >"$STATE/$3.git-hooks/commit-msg"
    chmod +x "$STATE/$3.git-hooks/commit-msg"
    printf 'export FM_TASK_ID=%q\n' "$3"
    fm_container_wrap "$2" "$PWD" "$3" "${@:4}"
    ;;
  classify)
    # The `comm` and argv[0] of each process in the terminal's foreground. apt, in another test's build, opens a
    # terminal that can have the same number; the session tells them apart.
    ps -t "$2" -o sid=,pgid=,tpgid=,comm=,args= | awk -v pane="$3" '$1 == pane && $2 == $3 { print $4, $5 }'
    ;;
  pipeline) fm_container_route "$2" && no-mistakes "${@:3}" ;;
  teardown) fm_container_teardown "$2" ;;
esac
