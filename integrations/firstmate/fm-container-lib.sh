# shellcheck shell=bash
# Runs firstmate's crewmates in cofferdam. Source it where FM_ROOT, FM_HOME, STATE, DATA and CONFIG are set.
# It also reads KIND and MODE. What a task was launched with is in state/ID.container, which no sandbox sees.

fm_container_enabled() {
  [ "${KIND:-}" != secondmate ] && { [ -e "$CONFIG/crew-container" ] || [ -L "$CONFIG/crew-container" ]; }
}

# A task's sandbox. The checksum tells two homes' tasks apart.
fm_container_name() {
  local sum
  sum=$(printf '%s/%s' "$(cd "$STATE" && pwd -P)" "$1" | cksum)
  printf 'fm-%.40s-%s' "${1//[^A-Za-z0-9_-]/-}" "${sum%% *}"
}

# Each word in single quotes, which every shell reads alike.
fm_container_quote() {
  local word gap='' quote="'\\''"
  for word; do
    printf "%s'%s'" "$gap" "${word//\'/$quote}"
    gap=' '
  done
}

fm_container_refuse() {
  printf 'error: this task cannot run in a sandbox: %s\n' "$1" >&2
  return 1
}

# Prints a file without its byte order mark and carriage returns, or nothing if there is none.
fm_container_read() { [ ! -e "$1" ] || LC_ALL=C sed $'1s/^\xef\xbb\xbf//; s/\r$//' "$1"; }

# fm_container_wrap HARNESS WORKTREE ID LAUNCH [OPTION]... builds the image, and prints the launch string to use.
fm_container_wrap() {
  local harness=$1 worktree=$2 id=$3 launch=$4 own=$STATE/$3.container shown=$1 options=() program wrapped start recover
  shift 4
  if ! fm_container_enabled; then
    rm -f "$own/bin/no-mistakes"
    printf '%s' "$launch"
    return
  fi
  [ "$harness" != cursor ] || shown=cursor-agent
  options=(--name "$(fm_container_name "$id")" --as "$shown" --env FM_TASK_ID --env FM_TASK_INBOX)
  options+=(--env GOTMPDIR --env TRACEPARENT)
  case $harness in
    claude | codex | gemini | opencode) options+=(--agent "$harness") ;;
    *) if program=$(type -P "$shown"); then options+=(--map-program "$program"); fi ;;
  esac
  options+=("$@")
  mkdir -p "$own/bin" && fm_container_add_files && fm_container_add_gate && fm_container_add_delivery || return

  start=$(fm_container_quote sh "$FM_ROOT/bin/fm-container/start.sh" "${MODE:-${KIND:-}}" "$id" "$STATE/$id.status")
  wrapped=$(cofferdam wrap -C "$worktree" --config-dir "$CONFIG" --build "${options[@]}" -- "$start || exit; $launch") ||
    return
  # A later recovery would take the hooks of a relaunch for the sandbox's own change.
  recover=$(fm_container_quote "$(type -P cofferdam)" sync "$(fm_container_name "$id")")
  # shellcheck disable=SC2016
  printf 'HERDR_AGENT=%s %s || [ $? != 125 ] || { %s 2>/dev/null; echo %s >>%s; }' \
    "$(fm_container_quote "$harness")" "$wrapped" "$recover" \
    "'failed: its sandbox failed; the pane says why'" "$(fm_container_quote "$STATE/$id.status")"
}

# The three functions below use the variables of fm_container_wrap, and add to its options.

fm_container_add_files() {
  local path verb
  for path in status turn-ended inbox:in gemini-settings.json:in pi-ext.ts:in; do
    options+=(--relay "$STATE/$id.$path")
  done
  # Through a mount, a link in place of the report or the brief would lead firstmate to any file of the host.
  [ ! -d "$DATA" ] || options+=(--relay "$DATA/$id:both")
  for verb in apply progress; do
    options+=(--host-command "$(fm_container_quote "$FM_ROOT/bin/fm-busy-event.sh" "$verb" "$STATE" "$id")")
  done
  for path in "$FM_ROOT/bin:ro" "$FM_ROOT/.agents/skills:ro" "$STATE/$id.git-hooks:ro" "/tmp/fm-$id"; do
    [ ! -e "${path%:ro}" ] || options+=(--mount "$path")
  done
  # That folder holds other tasks' briefs too, so only the one that the launch names goes in.
  if [[ $launch =~ operational-inbox/[A-Za-z0-9_-]+\.msg ]]; then
    options+=(--mount "$STATE/${BASH_REMATCH[0]}:ro")
  fi
}

# The pane's shell knows neither this home nor firstmate's tools, so the script holds both.
fm_container_add_gate() {
  [ -e "$FM_ROOT/bin/fm-captain-hold.sh" ] || return 0
  printf '#!/bin/sh\nexec env %s "$@"\n' "$(fm_container_quote "PATH=$PATH" "FM_ROOT_OVERRIDE=$FM_ROOT" \
    "FM_HOME=${FM_HOME:-$FM_ROOT}" "FM_STATE_OVERRIDE=$STATE" "FM_DATA_OVERRIDE=$DATA" "FM_CONFIG_OVERRIDE=$CONFIG" \
    bash "$FM_ROOT/bin/fm-container/gate.sh" "$id")" >"$own/gate" && chmod +x "$own/gate" || return
  options+=(--host-command "$(fm_container_quote "$own/gate:$FM_ROOT/bin/fm-captain-hold.sh")")
}

fm_container_add_delivery() {
  local feature has_agent='' agents
  feature=$(fm_container_read "$CONFIG/crew-container-feature" | tr -d '\n')
  [[ " ${options[*]}" != *" --agent"[\ =]* ]] || has_agent=1
  if [ -n "$has_agent" ] && [ "$feature" != none ]; then
    options+=(--feature "$FM_ROOT/bin/fm-container${feature:+,$feature}")
  fi

  # These settings name programs and folders of the host.
  fm_container_read "${NM_HOME:-$HOME/.no-mistakes}/config.yaml" |
    awk '/^[A-Za-z]/ { skip = /^(agent_path_override|worktree_roots|acpx_path|forgejo_axi_path):/ }
      !skip && !/^ +local_root:/' >"$own/config.yaml" || return
  options+=(--mount "$own/config.yaml:/home/agent/.no-mistakes/config.yaml:ro")
  # shellcheck disable=SC2016
  printf '#!/bin/sh\nexec %s "$@" </dev/null 2>/dev/null\n' "$(fm_container_quote "$(type -P cofferdam)" \
    exec --name "$(fm_container_name "$id")" sh -c 'exec no-mistakes "$@" 2>&1' sh)" >"$own/bin/no-mistakes" &&
    chmod +x "$own/bin/no-mistakes" || return

  case ${MODE:-} in no-mistakes | direct-PR) ;; *) return 0 ;; esac
  case $(git -C "$worktree" config --get remote.origin.url) in
    '' | /* | .* | file:*) fm_container_refuse "it delivers to origin, which is on no server" || return ;;
  esac
  { fm_container_read "$CONFIG/launch-env-allowlist" && fm_container_read "$CONFIG/crew-container-args" &&
    echo "${options[*]}"; } | grep -E '^ *(GH|GITHUB)_TOKEN *$|^[^#]*--secret' >/dev/null ||
    fm_container_refuse "it has no token to push with; add GH_TOKEN to $CONFIG/launch-env-allowlist" || return
  [ "$MODE" = no-mistakes ] || return 0
  [ -n "$has_agent" ] || fm_container_refuse "no-mistakes needs an agent, and $harness has no profile" || return
  agents=$(awk '/^[A-Za-z]/ { keep = /^agent:/ } { sub(/#.*/, "") } keep' "$own/config.yaml")
  [ -z "$agents" ] || grep -Ew "auto|$harness" <<<"$agents" >/dev/null ||
    fm_container_refuse "the sandbox has only $harness, and no-mistakes is set to '$agents'; add $harness to that list"
}

# fm_container_route ID sends this script's calls of no-mistakes to the task's sandbox, if it was launched in one.
fm_container_route() { [ ! -e "$STATE/$1.container/bin/no-mistakes" ] || PATH=$STATE/$1.container/bin:$PATH; }

# fm_container_teardown ID brings the task's last commits in, and deletes its sandbox, if it has one.
fm_container_teardown() {
  [ -e "$STATE/$1.container" ] || command -v cofferdam >/dev/null || return 0
  cofferdam rm --force "$(fm_container_name "$1")" >/dev/null && rm -rf "$STATE/$1.container"
}
