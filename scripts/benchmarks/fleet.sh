#!/usr/bin/env bash
# 100 starts at once, what an idle sandbox costs, and `ps` with 32 of them on one repository.
set -euo pipefail
# shellcheck source=scripts/lib/bench.sh
. "$(dirname "$0")/../lib/bench.sh"

repository project 100
for number in $(seq 100); do git -C project worktree add --quiet "../many-$number"; done
cofferdam -C project-task run --engine native --rm --image "$image" -- true 2>/dev/null
# A command's output shows that it runs. `run --detach` would also wait to see whether it fails.
for start in "first" "next"; do
  began=$(date +%s%N)
  for number in $(seq 100); do
    cofferdam -C "many-$number" run --engine native --image "$image" -- sh -c 'echo; exec sleep 600' 2>/dev/null &
  done > >(head -n 100 | wc -l >count && date +%s%N >ended)
  timeout 120 sh -c 'until [ -s ended ]; do sleep 0.2; done'
  [ "$(cat count)" = 100 ]
  printf '100 sandboxes at once with no engine, their %s start\t%d\tms\n' "$start" $((($(cat ended) - began) / 1000000))
  cofferdam stop --all >/dev/null 2>&1
  wait
  rm ended
done
cofferdam rm --all >/dev/null 2>&1

for number in $(seq 32); do
  cofferdam -C project-task run --worktree "task-$number" --detach --image "$image" -- sleep 900 >/dev/null 2>&1
done
race 30 "ps, with 32 sandboxes running" "cofferdam ps"

pid=$(cofferdam ps --json | python3 -c 'import json, sys; print(json.load(sys.stdin)["sandboxes"][0]["pid"])')
nanoseconds() { cat "/proc/$pid"/task/*/schedstat | awk '{ sum += $1 } END { printf "%.0f", sum }'; }
before=$(nanoseconds)
sleep 10
awk -v spent=$(($(nanoseconds) - before)) 'BEGIN { printf "idle supervisor: processor time in 10 s\t%.1f\tms\n", spent / 1e6 }'
awk '/^VmRSS/ { printf "idle supervisor: resident memory\t%.1f\tMB\n", $2 * 1024 / 1e6 }
  /^RssAnon/ { printf "idle supervisor: of that, not shared with others\t%.1f\tMB\n", $2 * 1024 / 1e6 }' "/proc/$pid/status"

# Git's time counts too, once `top` has waited for it.
screen=(tmux -u -f /dev/null -S "$work/tmux")
"${screen[@]}" new-session -d -x 160 -y 48 'exec cofferdam top'
pid=$("${screen[@]}" display-message -p '#{pane_pid}')
ticks() { awk '{ print $14 + $15 + $16 + $17 }' "/proc/$pid/stat"; }
sleep 5
before=$(ticks)
sleep 30
awk -v spent=$(($(ticks) - before)) -v rate="$(getconf CLK_TCK)" \
  'BEGIN { printf "top, with 32 sandboxes running\t%.1f\t%% of a core\n", spent / rate / 30 * 100 }'
"${screen[@]}" kill-server
