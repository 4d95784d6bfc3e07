#!/usr/bin/env bash
# gate.sh ID ARGUMENT... runs on the host, in place of a sandbox's call of fm-captain-hold.sh. The task ID may
# hold itself, and questions that it has made, and pass its own gate.
set -euo pipefail
id=$1
shift
real=$FM_ROOT_OVERRIDE/bin/fm-captain-hold.sh made=$FM_STATE_OVERRIDE/$id.container/questions

# cofferdam records this status as a refusal.
refuse() {
  echo "from a sandbox, $1" >&2
  exit 126
}

check_id() { [[ $1 =~ ^[A-Za-z0-9][A-Za-z0-9._-]*$ ]] || refuse "'$1' is no task's id"; }

is_unused() {
  local shown
  [ ! -e "$FM_STATE_OVERRIDE/$1.meta" ] && [ ! -e "$FM_DATA_OVERRIDE/$1" ] || return 1
  ! shown=$(cd "$FM_HOME" && tasks-axi show "$1" 2>&1) && [[ $shown == *NOT_FOUND* ]]
}

hold() {
  local task=${1:-} options=()
  check_id "$task"
  shift
  while [ $# -gt 0 ]; do
    # The backlog's program would take such a value for an option, and some of those read a file.
    [[ ${2:--} != -* ]] || refuse "$1 needs a value that does not begin with a dash"
    case $1 in
      --title | --reason) options+=("$1" "$2") ;;
      --repo) check_id "$2" && options+=("$1" "$2") ;;
      --origin) [ "$2" = "$id" ] || refuse "the origin must be $id" ;;
      *) refuse "hold takes --title, --reason, --repo and --origin; a deferral is the captain's to make" ;;
    esac
    shift 2
  done
  if [ "$task" = "$id" ] || grep -qsFx "$task" "$made"; then
    exec "$real" hold "$task" --origin "$id" ${options[@]+"${options[@]}"}
  fi
  is_unused "$task" || refuse "$task is another task; hold $id, or a question with a new id"
  "$real" hold "$task" --origin "$id" ${options[@]+"${options[@]}"}
  echo "$task" >>"$made"
}

case ${1:-} in
  hold) hold "${@:2}" ;;
  complete | verify)
    [ "${2:-}" = "$id" ] || refuse "only the gate of $id can be passed"
    for task in "${@:3}"; do [ "$task" = --none ] || check_id "$task"; done
    exec "$real" "$@"
    ;;
  -h | --help) exec "$real" --help ;;
  *) refuse "only hold, complete and verify work; answers are the captain's to give" ;;
esac
