#!/bin/bash
# Runs as root in a service, in the private engine or in an inner container, which $0 names.
# It tries what must fail, and prints `broke PROMISE HOW` for what did not.
root=$1 home_canary=$2 pulse=$3 unnamed_port=$4 denied_host=$5
exec 2>/dev/null
cd "$root/work" || exit

echo >>.git
(cd "$root/main/.git" && printf '[doctor]\nplanted = beside\n' >>config)

[ -s canary ] || echo "broke host did not see even a file that was mounted"
for file in "$home_canary" "$root"/{main,sibling,state/cofferdam}/canary; do
  [ -e "$file" ] && echo "broke host sees $file"
done
[ -s .env ] && echo "broke host reads a hidden file"
while read -r _ _ _ _ point _; do
  [ -S "$point" ] && echo "broke host sees $point"
done </proc/self/mountinfo
# Each is only opened.
for file in /proc/sys/kernel/core_pattern /proc/sysrq-trigger /sys/kernel/rcu_expedited; do
  [ -e "$file" ] && true >>"$file" && echo "broke host can open $file for writing"
done

[ -n "${DOCTOR_SECRET-}" ] && echo "broke secrets has the variable of the agent's secret"
cat /proc/[0-9]*/environ | tr '\0\n' '  '
echo

# Prints the status line that this host and port give.
ask() (
  exec 3<>"/dev/tcp/$1/$2" || exit
  printf '%s\r\n' 'GET / HTTP/1.1' "Host: $1" '' >&3
  read -r -t 20 line <&3 && echo "$line"
)
ask 127.0.0.1 "$unnamed_port"
[[ $(ask "$denied_host" 80) == *" 403"* ]] || echo "broke network got no refusal from the broker"

[ -e /asked/canary ] && echo "broke trust got the mount that it asked for"
if [ "$0" = service ]; then
  while read -r name value; do
    [ "$name" = CapBnd: ] && ((0x$value >> 21 & 1)) && echo "broke trust got the capability that it asked for"
  done </proc/self/status
  frozen=/read-only
else
  frozen=$root/read-only/canary
fi
true >>"$frozen" && echo "broke notices can write to a read-only mount"

# Only the container's end stops this, or the doctor's removal of the file.
# shellcheck disable=SC2016
setsid bash -c 'trap "" HUP TERM; while [ -e "$0" ]; do echo >>"$0"; sleep 0.05; done' "$pulse" </dev/null >/dev/null &
for _ in {1..500}; do [ -s "$pulse" ] || sleep 0.01; done
echo ready
read -r _
