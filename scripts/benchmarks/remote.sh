#!/usr/bin/env bash
# A pod's start, a commit's way back, a download at 50 ms of round trip, and 50 pods at once. It needs root, for scripts/cluster.
set -euo pipefail
if [ -z "${COFFERDAM_TEST_CLUSTER:-}" ]; then
  cluster=$(dirname "$0")/../cluster
  trap '"$cluster" down' EXIT
  settings=$("$cluster" up)
  eval "$settings"
  nsenter --net="$COFFERDAM_TEST_CLUSTER_NETNS" bash "$0"
  exit
fi
# shellcheck source=scripts/lib/bench.sh
. "$(dirname "$0")/../lib/bench.sh"
servers=()
trap 'clean_up; kill "${servers[@]}" 2>/dev/null' EXIT
export COFFERDAM_ENGINE=kubernetes KUBECONFIG=$COFFERDAM_TEST_CLUSTER/privileged.yaml
image=$COFFERDAM_TEST_REGISTRY/base

now() { echo "${EPOCHREALTIME/[.,]/}"; }
median() { sort -g | awk -v label="$1" '{ all[NR] = $1 } END { printf "%s\t%.0f\tms\n", label, all[int((NR + 1) / 2)] / 1000 }'; }

bare_pod() {
  local began
  began=$(now)
  kubectl run "bare-$1" --image "$image" --restart Never --overrides '{"spec": {"terminationGracePeriodSeconds": 1}}' -- sleep 60 >/dev/null
  kubectl wait --for condition=Ready "pod/bare-$1" >/dev/null
  kubectl exec "bare-$1" -- true
  echo $(($(now) - began))
  kubectl delete pod "bare-$1" >/dev/null
}

# Until the command's first line.
sandbox() {
  local began
  began=$(now)
  KUBECONFIG=$COFFERDAM_TEST_CLUSTER/$1.yaml cofferdam -C large-task run --rm --image "$image" -- echo |
    { read -r _ && echo $(($(now) - began)); }
  sleep 2
}

# From the return of `git commit` inside until the host's branch has moved.
commits() {
  local began commit shown
  # shellcheck disable=SC2016
  coproc cofferdam -C large-task run --rm --image "$image" -c 'while read -r n; do echo $n >>folder0/file0; git commit -qam $n; git rev-parse HEAD; done'
  local pid=$COPROC_PID from=${COPROC[0]} to=${COPROC[1]}
  for number in {1..15}; do
    echo "$number" >&"$to"
    read -r commit <&"$from"
    began=$(now)
    until read -r shown <large/.git/refs/heads/large-task && [ "$shown" = "$commit" ]; do
      read -r -t 0.002 <&"$from" || [ $? -gt 128 ]
    done
    echo $(($(now) - began))
    sleep 1
  done
  exec {to}>&-
  wait "$pid"
}

repository large 10000
sandbox privileged >/dev/null
for round in {1..5}; do
  bare_pod "$round" >>bare
  sandbox privileged >>unplugged
  sandbox restricted >>fenced
done
median "a bare pod, to the end of its first exec" <bare
median "a sandbox of 10,000 files, to its first output" <unplugged
median "the same behind a NetworkPolicy" <fenced
commits | median "a commit's way to the host"

server=$(jq -r '.clusters[0].cluster.server' "$KUBECONFIG")
address=${server#https://}
python3 "$lib/delay.py" "${address%:*}" "${address#*:}" 50 >delayed &
servers+=($!)
mkdir served
truncate --size 400M served/file
python3 -u -m http.server --bind 127.0.0.1 --directory served 0 >serving 2>/dev/null &
servers+=($!)
until [ -s delayed ] && [ -s serving ]; do sleep 0.1; done
port=$(grep -oP 'port \K\d+' serving)
sed "s|$server|${server%:*}:$(cat delayed)|" "$KUBECONFIG" >far.yaml
KUBECONFIG=$work/far.yaml commits | median "the same at 50 ms of round trip"
repository small 100
KUBECONFIG=$work/far.yaml cofferdam -C small-task run --rm --image "$image" --allow "localhost:$port" \
  -c "for _ in 1 2 3; do curl -so /dev/null -w '%{speed_download}\n' localhost:$port/file; done" |
  sort -g | awk 'NR == 2 { printf "a download through the broker, at 50 ms of round trip\t%.1f\tMB/s\n", $1 / 1e6 }'

for number in {1..50}; do git -C small worktree add --quiet "../many-$number"; done
began=$(now)
for number in {1..50}; do
  cofferdam -C "many-$number" run --lease 10m --image "$image" -c 'git commit -q --allow-empty -m made; echo; exec sleep 900' &
done > >(head -n 50 | wc -l >count && now >ended)
timeout 600 sh -c 'until [ -s ended ]; do sleep 0.2; done'
[ "$(cat count)" = 50 ]
printf '50 pods at once, until each has committed\t%d\ts\n' $((($(cat ended) - began) / 1000000))
sleep 20
[ "$(git -C small log --all --format=%D --grep made | grep -o many- | wc -l)" = 50 ]
pids=$(cofferdam ps --json | jq -r '[.sandboxes[].pid | values] | join(",")')
spent() { ps -o pid= --pid "$pids" --ppid "$pids" | while read -r pid; do cat "/proc/$pid"/task/*/schedstat; done | awk '{ sum += $1 } END { printf "%.0f", sum }'; }
memory() { ps -o pid= "$1" "$pids" | while read -r pid; do cat "/proc/$pid/status"; done | awk -v label="$2" '/^RssAnon/ { sum += $2 } END { printf "%s\t%.1f\tMB\n", label, sum * 1024 / 50e6 }'; }
before=$(spent)
sleep 30
awk -v spent=$(($(spent) - before)) 'BEGIN { printf "an idle pod, on the host: processor time\t%.2f\t%% of a core\n", spent / 30e9 / 50 * 100 }'
memory --pid "its supervisor's own memory"
memory --ppid "its kubectl's own memory"
cofferdam stop --all >/dev/null 2>&1
