# shellcheck shell=bash
# Runs firstmate's crewmates in cofferdam. Source it where FM_ROOT, STATE, DATA and CONFIG are set.

fm_container_enabled() { [ -e "$CONFIG/crew-container" ] || [ -L "$CONFIG/crew-container" ]; }

# A task's sandbox. The checksum tells two homes' tasks apart.
fm_container_name() {
  local sum
  sum=$(printf '%s/%s' "$STATE" "$1" | cksum)
  printf 'fm-%.40s-%s' "${1//[^A-Za-z0-9_-]/-}" "${sum%% *}"
}

fm_container_quote() { printf "'%s'" "${1//\'/\'\\\'\'}"; }

# fm_container_wrap HARNESS WORKTREE ID LAUNCH [OPTION]... prints the launch string to use.
fm_container_wrap() {
  local harness=$1 worktree=$2 id=$3 launch=$4 shown=$1 options path verb program wrapped
  shift 4
  fm_container_enabled || {
    printf '%s' "$launch"
    return
  }
  [ "$harness" != cursor ] || shown=cursor-agent
  options=(--name "$(fm_container_name "$id")" --as "$shown" --env FM_TASK_ID --env FM_TASK_INBOX)
  options+=(--env GOTMPDIR --env TRACEPARENT)
  case $harness in
    claude | codex | gemini | opencode) options+=(--agent "$harness") ;;
    *) if program=$(type -P "$shown"); then options+=(--map-program "$program"); fi ;;
  esac

  for path in status turn-ended inbox:in gemini-settings.json:in pi-ext.ts:in; do
    options+=(--relay "$STATE/$id.$path")
  done
  program=$(fm_container_quote "$FM_ROOT/bin/fm-busy-event.sh")
  for verb in apply progress; do
    options+=(--host-command "$program $verb $(fm_container_quote "$STATE") $(fm_container_quote "$id")")
  done
  for path in "$FM_ROOT/bin:ro" "$FM_ROOT/.agents/skills:ro" "$STATE/$id.git-hooks:ro" "$DATA/$id" "/tmp/fm-$id"; do
    [ ! -e "${path%:ro}" ] || options+=(--mount "$path")
  done
  # That folder holds other tasks' briefs too, so only the one that the launch names goes in.
  if [[ $launch =~ operational-inbox/[A-Za-z0-9_-]+\.msg ]]; then
    options+=(--mount "$STATE/${BASH_REMATCH[0]}:ro")
  fi

  wrapped=$(cofferdam wrap -C "$worktree" --config-dir "$CONFIG" "${options[@]}" "$@" -- "$launch") || return
  printf 'HERDR_AGENT=%s %s' "$(fm_container_quote "$harness")" "$wrapped"
}

# fm_container_teardown ID brings the task's last commits in, and deletes its sandbox.
fm_container_teardown() {
  ! fm_container_enabled || cofferdam rm --force "$(fm_container_name "$1")" >/dev/null
}
