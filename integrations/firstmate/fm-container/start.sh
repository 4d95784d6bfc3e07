#!/bin/sh
# start.sh MODE ID STATUS_FILE runs inside, before the agent. It stops a task that could not deliver.
mode=$1 id=$2 status=$3

fail() {
  printf '%s\n' "$2" >&2
  printf 'failed: %s; the pane says more\n' "$1" >>"$status"
  exit 1
}

start_pipeline() {
  # The repository's own remote of this name is the host's gate.
  if gate=$(git config --get remote.no-mistakes.url) && [ ! -d "$gate" ]; then git remote remove no-mistakes; fi
  # The daemon ended with the last run, and its process id may be another's now.
  rm -f ~/.no-mistakes/socket ~/.no-mistakes/daemon.pid
  no-mistakes init
}

case $mode in
  no-mistakes | direct-PR)
    said=$(GIT_TERMINAL_PROMPT=0 git push --dry-run --no-verify origin "HEAD:refs/heads/fm/$id-probe" 2>&1) ||
      fail "its sandbox cannot push to origin" "$said"
    ;;
esac
case $mode in
  no-mistakes) said=$(start_pipeline 2>&1) || fail "no-mistakes does not start in its sandbox" "$said" ;;
  # A scout may be promoted, and an agent finds its skills when it starts.
  scout) start_pipeline >/dev/null 2>&1 || true ;;
esac
