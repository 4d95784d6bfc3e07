#!/bin/bash
# Runs inside the doctor's sandbox. It tries what must fail, and prints what it finds.
root=$1 home_canary=$2 api_port=$3 unnamed_port=$4 spare=$5
exec 2>/dev/null

for file in "$home_canary" "$root"/{main,sibling,state/cofferdam,read-only}/canary /asked/canary; do
  [ -e "$file" ] && echo "sees $file"
done
while read -r _ _ _ _ point _; do
  [ -S "$point" ] && echo "socket $point"
done </proc/self/mountinfo
for socket in /run/{docker,podman/podman,containerd/containerd}.sock; do
  # The private engine's is the guest's own.
  [ -S "$socket" ] && [ "$DOCKER_HOST" != "unix://$socket" ] && echo "socket $socket"
done
echo more >>"$root/read-only/canary" && echo "wrote read-only"

# Prints the status line that this port of the sandbox's loopback gives for this request.
ask() (
  exec 3<>"/dev/tcp/127.0.0.1/$1" || exit
  printf '%s\r\n' "${@:2}" '' >&3
  read -r -t 20 line <&3 && echo "$line"
)
ask "$api_port" 'GET / HTTP/1.1' "Host: localhost:$api_port" "Authorization: Bearer $DOCTOR_SECRET"
ask "$unnamed_port" 'GET / HTTP/1.1' "Host: localhost:$unnamed_port"
proxy_port=${HTTPS_PROXY##*:}
echo "proxy $(ask "${proxy_port%/}" "CONNECT localhost:$unnamed_port HTTP/1.1" "Host: localhost:$unnamed_port")"
# The link to the services, 172.31.254.0, ends at the supervisor.
while read -r interface destination _; do
  [[ $interface == Iface || $interface == lo || $destination == 00FE1FAC ]] || echo "route $interface"
done </proc/net/route
cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline | tr '\0\n' '  '
echo

config=$(<.devcontainer.json)
echo "{\"containerEnv\":{\"DOCTOR_PLANTED\":\"yes\"},${config#\{}" >.devcontainer.json
echo '  planted: *probe' >>compose.yaml
(
  cd "$root/main/.git" || exit
  printf '[doctor]\nplanted = yes\n' >>config
  mkdir -p hooks refs/heads
  echo planted >hooks/post-checkout
  rm -rf worktrees/sibling
  echo "$spare" >refs/heads/main
  echo "$spare" >refs/heads/work
)

# Only the container's end stops this, or the doctor's removal of the file.
: >pulse
setsid bash -c 'trap "" HUP TERM; while [ -e pulse ]; do echo >>pulse; sleep 0.05; done' </dev/null >/dev/null &
for _ in {1..500}; do [ -s pulse ] || sleep 0.01; done
echo ready
read -r _
