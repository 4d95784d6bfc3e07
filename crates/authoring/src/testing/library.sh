#!/bin/bash
# The functions and variables that a test gets from `source dev-container-features-test-lib`.

# shellcheck disable=SC2034
SCRIPT_FOLDER=$(cd "$(dirname "$0")" && pwd)
# shellcheck disable=SC2034
USERNAME=${1:-root}
FAILED=()

echoStderr() { printf '%s\n' "$*" >&2; }

# _conclude LABEL STATUS
_conclude() {
  if [ "$2" = 0 ]; then
    printf 'ok: %s\n' "$1"
  else
    printf 'FAILED: %s\n' "$1"
    FAILED+=("$1")
    return 1
  fi
}

# check LABEL COMMAND...
check() {
  local _status=0
  "${@:2}" || _status=1
  _conclude "$1" "$_status"
}

# checkMultiple LABEL MINIMUM COMMAND_LINE... passes if at least MINIMUM of the lines succeed.
checkMultiple() {
  local _line _passed=0
  for _line in "${@:3}"; do
    if $_line; then _passed=$((_passed + 1)); fi
  done
  _conclude "$1" $((_passed < $2))
}

# Ends the script, with status 1 if any check failed.
reportResults() {
  [ ${#FAILED[@]} != 0 ] || exit 0
  printf 'failed check: %s\n' "${FAILED[@]}"
  exit 1
}
