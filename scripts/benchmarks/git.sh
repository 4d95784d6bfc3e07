#!/usr/bin/env bash
# How soon the host has a commit, in a small repository and some large ones, and what the supervisor's memory is then.
set -euo pipefail

work=$(mktemp -d)
export XDG_STATE_HOME=$work/state XDG_CONFIG_HOME=$work/config GIT_CONFIG_GLOBAL=$work/gitconfig
trap '"$COFFERDAM" rm --force small files refs loose >/dev/null 2>&1; rm -rf "$work"' EXIT
git config --global user.name Benchmark
git config --global user.email benchmark@example.invalid
cd "$work"

median() { sort -g | awk -v label="$1" '{ all[NR] = $1 } END { printf "%s\t%.1f\tms\n", label, all[int((NR + 1) / 2)] / 1000 }'; }
in_sandbox() { "$COFFERDAM" -C "$1" run --name "$1" --image localhost/cofferdam-base:bookworm "${@:2}"; }

# repository NAME FILES REFS makes the linked worktree NAME, on the branch `task`, with 100 files a folder.
repository() {
  git init -q --bare "$1.git"
  awk -v files="$2" 'BEGIN {
    print "commit refs/heads/task\nmark :1\ncommitter B <b@example.invalid> 0 +0000\ndata 0"
    for (n = 0; n < files; n++) printf "M 644 inline d%d/f%d\ndata %d\n%d\n", n / 100, n, length(n ""), n
  }' | git -C "$1.git" fast-import --quiet
  awk -v refs="$3" -v tip="$(git -C "$1.git" rev-parse task)" \
    'BEGIN { for (n = 0; n < refs; n++) printf "%s refs/remotes/origin/b%06d\n", tip, n }' >"$1.git/packed-refs"
  git -C "$1.git" worktree add -q "../$1" task
}

# From the return of `git commit` inside until the host's branch has moved and its index has been replaced.
sync_delays() {
  local start commit shown index=$1.git/worktrees/$1/index
  # shellcheck disable=SC2016
  coproc in_sandbox "$1" -c 'while read -r n; do echo $n >>d0/f0; git commit -qam $n; git rev-parse HEAD; done'
  local pid=$COPROC_PID from=${COPROC[0]} to=${COPROC[1]}
  for n in {1..15}; do
    ln -f "$index" old-index
    echo "$n" >&"$to"
    read -r commit <&"$from"
    start=${EPOCHREALTIME/[.,]/}
    until read -r shown <"$1.git/refs/heads/task" && [[ $shown = "$commit" && ! $index -ef old-index ]]; do
      read -r -t 0.002 <&"$from" || [ $? -gt 128 ]
    done
    echo $((${EPOCHREALTIME/[.,]/} - start))
    sleep 0.5
  done
  cat "/proc/$("$COFFERDAM" ps --json | jq -r --arg name "$1" '.sandboxes[] | select(.name == $name).pid')/status" >"$1.status"
  exec {to}>&-
  wait "$pid"
}

repository small 100 0
repository files 100000 0
repository refs 100 50000
repository loose 100 0
# Beside the branch that moves, where they cost most.
seq -f 'create refs/heads/b%06g task' 10000 | git -C loose.git -c core.logAllRefUpdates=false update-ref --stdin
sleep 3
for name in small files refs loose; do git -C "$name" status >/dev/null; done
for name in small files refs loose; do in_sandbox "$name" -- true </dev/null; done

for entry in "small:100 files" "files:100,000 files" "refs:50,000 packed refs" "loose:10,000 loose refs"; do
  name=${entry%%:*}
  sync_delays "$name" | median "sync of a commit, ${entry#*:}"
done
awk '$1 == "VmHWM:" { printf "supervisor at its peak, 100,000 files\t%.1f\tMB\n", $2 / 1024 }
  $1 == "VmRSS:" { printf "supervisor after the commits, 100,000 files\t%.1f\tMB\n", $2 / 1024 }' files.status
COFFERDAM_TRANSPORT=stdio sync_delays small | median "sync of a commit by polling, 100 files"
