# shellcheck shell=bash
# Runs steps side by side. Each one's output is held back until it is waited for, so that none is mixed.
# Source scripts/lib/engine.sh first.

job_folder=$(mktemp -d)
job_names=()
job_pids=()
# shellcheck disable=SC2016
at_exit 'rm -rf "$job_folder"'

# start NAME COMMAND... runs COMMAND in the background.
start() {
  local log=$job_folder/${#job_pids[@]}.log
  job_names+=("$1")
  shift
  : >"$log"
  (
    # Bash would have a background command ignore Ctrl-C.
    trap - INT QUIT
    began=$SECONDS
    "$@"
    [ $((SECONDS - began)) -lt 2 ] || say "that took $((SECONDS - began)) s"
  ) </dev/null >"$log" 2>&1 &
  job_pids+=($!)
  # No job may lose its engine or its files to the end of the script.
  at_exit "wait $! 2>/dev/null"
}

# finish NAME... shows these jobs' output until they end. It fails if any of them did.
finish() {
  local name job failed=()
  for name in "$@"; do
    for job in "${!job_names[@]}"; do
      [ "${job_names[job]}" = "$name" ] || continue
      say "$name"
      tail -n +1 -s 0.1 --pid="${job_pids[job]}" -f "$job_folder/$job.log"
      wait "${job_pids[job]}" || failed+=("[$name]")
    done
  done
  [ ${#failed[@]} = 0 ] || die "these failed: ${failed[*]}"
}
