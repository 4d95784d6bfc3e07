#!/usr/bin/env bash
# unshare --mount bash reach.sh USER FOLDER... -- COMMAND...
#
# Runs COMMAND where USER can reach each FOLDER, even one below a closed folder such as /root. The closed
# folder is covered by one that holds nothing else, in this mount namespace alone.
set -euo pipefail

user=$1
shift
can_enter() { setpriv --reuid "$user" --regid "$user" --clear-groups test -x "$1"; }

folders=() handles=()
until [ "$1" = -- ]; do
  folders+=("$(realpath --no-symlinks "$1")")
  exec {handle}<"$1"
  handles+=("$handle")
  shift
done
shift

for at in "${!folders[@]}"; do
  folder=${folders[at]} handle=${handles[at]}
  if ! can_enter "$folder"; then
    closed=$folder
    until can_enter "$(dirname "$closed")"; do closed=$(dirname "$closed"); done
    [ "$closed" = "$folder" ] || [ ! -e "$closed" ] || mount -t tmpfs -o mode=755 cover "$closed"
    (umask 022 && mkdir -p "$folder")
    mount --no-canonicalize --bind "/proc/self/fd/$handle" "$folder"
    can_enter "$folder" || { echo "error: $user cannot read $folder; run: chmod -R a+rX $folder" >&2 && exit 1; }
  fi
  exec {handle}<&-
done
exec "$@"
