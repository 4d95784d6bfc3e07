# shellcheck shell=bash
# Finds or starts a Docker engine, and provides base images. Source it from the repository's top.

# shellcheck source=scripts/lib/packages.sh
. scripts/lib/packages.sh

exit_commands=()

# at_exit COMMAND runs COMMAND when the script ends, the latest first.
at_exit() { exit_commands=("$1" "${exit_commands[@]}"); }

run_exit_commands() {
  local command
  for command in "${exit_commands[@]}"; do eval "$command" || true; done
}
trap run_exit_commands EXIT

# Uses the engine that answers. If none does, it starts a private one until the script ends.
provide_engine() {
  local settings
  docker version >/dev/null 2>&1 && return
  scripts/testbed running || at_exit 'scripts/testbed down'
  settings=$(scripts/testbed up)
  eval "$settings"
}

# provide_base SUITE prints the name of a Debian image, pulled or made if need be.
provide_base() { scripts/testbed base "$1"; }
