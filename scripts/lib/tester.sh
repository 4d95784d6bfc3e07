# shellcheck shell=bash
# The ordinary user that root runs the engine tests as. Source scripts/lib/engine.sh first.

tester=cofferdam-test

# Adds the user, and sets `as_tester` to the words that start a command as that user.
provide_tester() {
  # Podman cannot clean up after a container if this path is long.
  local runtime=${COFFERDAM_TESTBED:-/var/tmp/cofferdam-testbed}/user
  if ! id "$tester" >/dev/null 2>&1; then
    say "adding the user $tester"
    useradd --create-home --uid 4321 "$tester"
  fi
  install -d -m 700 -o "$tester" "$runtime"
  install -d -o "$tester" "$COFFERDAM_TEST_TOOLS/features/compiled" "$COFFERDAM_TEST_TOOLS/native"
  as_tester=(unshare --mount bash scripts/lib/reach.sh "$tester" "$PWD" "${CARGO_TARGET_DIR:-$PWD}" "${COFFERDAM_CORPUS:-$PWD}" --)
  as_tester+=(setpriv --reuid "$tester" --regid "$tester" --clear-groups env -u DOCKER_CONFIG)
  as_tester+=("HOME=$(getent passwd "$tester" | cut -d: -f6)" "USER=$tester" "XDG_RUNTIME_DIR=$runtime")
}

# Lets that user reach the Docker engine of scripts/testbed.
admit_tester() { chgrp "$tester" "${DOCKER_HOST#unix://}"; }
