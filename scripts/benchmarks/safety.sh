#!/usr/bin/env bash
# What masks and checkpoints cost, and how long a credential file that the host saves can be read inside.
set -euo pipefail
# shellcheck source=scripts/lib/bench.sh
. "$(dirname "$0")/../lib/bench.sh"

# fill FOLDER COUNT makes that many small files, 20 a folder.
fill() {
  mkdir -p "$1"
  (cd "$1" && seq $(($2 / 20)) | xargs mkdir && for n in $(seq "$2"); do echo "$n" >"$((n % ($2 / 20) + 1))/$n.js"; done)
}

for name in small packages history untracked; do repository "$name" 5000; done
echo node_modules >>packages/.git/info/exclude
fill packages-task/node_modules 50000
fill untracked-task/notes 10000
awk 'BEGIN { for (n = 0; n < 100000; n++) {
  print "commit refs/heads/long\ncommitter Bench <bench@example.invalid> 0 +0000\ndata 0"
  print "M 644 inline file\ndata <<END\n" n "\nEND" } }' | git -C history fast-import --quiet
# Files that were written a moment ago cannot be told from changed ones.
sleep 3
start() { echo "cofferdam -C $1-task run --image $image -- true"; }
race 20 "docker run --rm --network none" "docker run --rm --network none $image true" "run" "$(start small)" \
  "run, with 50,000 files in node_modules" "$(start packages)" "run, with 100,000 commits" "$(start history)" \
  "run, with 10,000 untracked files" "$(start untracked)"

repository turns 10000
sleep 1
cofferdam -C turns-task run --detach --name turns --image "$image" -- sleep 600 >/dev/null
# shellcheck disable=SC2016
cofferdam exec --name turns sh -c 'for n in $(seq 15); do sleep 0.3; /.cofferdam/guest state working
  echo more >>folder1/file1$((n + 10)); /.cofferdam/guest state idle; done' >/dev/null
sed -n 's/.*take a checkpoint took \([0-9.]*\)ms/\1/p' "$XDG_STATE_HOME/cofferdam/sandboxes/turns/supervisor.log" | tail -n 30 |
  awk 'NR % 2 == 0' | sort -g | awk 'NR == 8 { printf "a checkpoint after an edit, with 10,000 files\t%.1f\tms\n", $1 }'
cofferdam stop turns >/dev/null

cd small-task
echo KEY=0 >.env
cofferdam run --detach --image "$image" -- sleep 600 >/dev/null 2>&1
# shellcheck disable=SC2016
watch='echo; until read -r key <.env; do :; done 2>/dev/null; first=${EPOCHREALTIME/.} last=$first
  while now=${EPOCHREALTIME/.}; read -r key <.env; do last=$now; done; echo $((last - first))'
for n in {1..15}; do
  timeout 5 cofferdam exec bash -c "$watch" 2>/dev/null | {
    read -r _
    sleep 1
    echo "KEY=$n" >../draft && mv ../draft .env
    read -r open || open=0
    echo "$open"
  } || true
done | sort -g | awk '{ all[NR] = $1 } END { printf "a replaced file is readable, median\t%.1f\tms\n", all[8] / 1000
  printf "a replaced file is readable, longest\t%.1f\tms\n", all[NR] / 1000 }'
