# shellcheck shell=sh
read -r _ && exit
group=$1

# Prints the descendants of $1 that have left the group. On Linux, Podman's running step is one.
strays() {
  # shellcheck disable=SC2013
  for child in $(cat /proc/"$1"/task/*/children); do
    read -r stat <"/proc/$child/stat" || continue
    # shellcheck disable=SC2086
    set -- ${stat##*) }
    if [ "$3" = "$group" ]; then strays "$child"; else echo "$child"; fi
  done
}

group_ends() {
  tries=50
  while kill -s 0 -- "-$group"; do
    [ $((tries -= 1)) -gt 0 ] || return 1
    sleep 0.1
  done
}

# A signal would end Podman and leave its step running. Once the step has died, it cleans up by itself.
steps=$(strays "$group")
# shellcheck disable=SC2086
if [ -z "$steps" ] || ! { kill -s KILL $steps && group_ends; }; then
  kill -s TERM -- "-$group"
  group_ends || kill -s KILL -- "-$group"
fi
[ -z "$2" ] || rm -rf -- "$2"
