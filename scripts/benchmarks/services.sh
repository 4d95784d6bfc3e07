#!/usr/bin/env bash
# A warm start with PostgreSQL and Redis beside Compose's, and pgbench through the channel beside a bridge network.
set -euo pipefail
# shellcheck source=scripts/lib/bench.sh
. "$(dirname "$0")/../lib/bench.sh"

tools=localhost/cofferdam-services:tools
compose=("$COFFERDAM_TEST_TOOLS/compose/bin/docker-compose" --project-name "bench-$$" --file "$work/shop-task/compose.yaml")
trap '"${compose[@]}" down --volumes >/dev/null 2>&1; clean_up' EXIT
repository shop 100
cd shop-task
cat >compose.yaml <<'YAML'
services:
  db:
    image: localhost/cofferdam-services:postgres
    environment: {POSTGRES_PASSWORD: bench}
    healthcheck: {test: pg_isready -h localhost, interval: 1s, retries: 60}
  cache:
    image: localhost/cofferdam-services:redis
YAML
run=(cofferdam run --image "$tools" --compose compose.yaml)

# Each starts stopped containers, and only the time until the services are ready counts.
milliseconds() { echo $((($(date +%s%N) - $1) / 1000000)); }
for round in $(seq 0 "${ROUNDS:-11}"); do
  began=$(date +%s%N)
  "${compose[@]}" up --detach --wait >/dev/null 2>&1
  [ "$round" = 0 ] || milliseconds "$began" >>../theirs
  "${compose[@]}" stop >/dev/null 2>&1
  began=$(date +%s%N)
  "${run[@]}" -- echo ready | { read -r _ && { [ "$round" = 0 ] || milliseconds "$began" >>../ours; }; }
done

median() { sort -n "$1" | awk '{ all[NR] = $1 } END { print all[int((NR + 1) / 2)] }'; }
# compare UNIT GOAL THEIR-LABEL OUR-LABEL
compare() {
  awk -v theirs="$(median ../theirs)" -v ours="$(median ../ours)" -v unit="$1" -v goal="$2" -v first="$3" -v second="$4" \
    'BEGIN { printf "%s\t%.0f\t%s\n%s\t%.0f\t%s (%.2f ×; the goal is %s)\n", first, theirs, unit, second, ours, unit, ours / theirs, goal }'
  rm ../theirs ../ours
}
compare ms "at most 1.2" "docker compose up --wait" "run --compose, until the command runs"

"${compose[@]}" up --detach --wait >/dev/null 2>&1
"${run[@]}" --detach -- sleep 3600 >/dev/null
theirs() { docker run --rm --network "bench-$$_default" --env PGPASSWORD=bench "$tools" pgbench -h db -U postgres "$@" postgres; }
ours() { cofferdam exec --env PGPASSWORD=bench -- pgbench -h db -U postgres "$@" postgres; }
for side in theirs ours; do "$side" --initialize --quiet --scale 4 2>../log || { cat ../log >&2 && exit 1; }; done
for script in tpcb-like select-only; do
  for _ in 1 2 3; do
    for side in theirs ours; do
      "$side" --builtin "$script" --client 4 --time "${SECONDS_EACH:-10}" 2>/dev/null | awk '/^tps/ { print $3 }' >>"../$side"
    done
  done
  compare "a second" "at least 0.5" "pgbench $script, on a bridge network" "pgbench $script, through the channel"
done
