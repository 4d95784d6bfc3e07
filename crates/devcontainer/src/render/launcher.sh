#!/bin/sh
# Runs the install.sh beside it with the Feature's options, then removes the Feature's folder.
set -eu

# home_of USER[:GROUP], by name or uid. It is looked up anew because an earlier Feature may have made the user.
home_of() {
  { getent passwd "${1%%:*}" || cat /etc/passwd; } 2>/dev/null |
    while IFS=: read -r name _ uid _ _ home _; do
      if [ "$name" = "${1%%:*}" ] || [ "$uid" = "${1%%:*}" ]; then
        printf '%s' "$home"
        break
      fi
    done
}

cd "${0%/*}"
# shellcheck source=/dev/null
(
  # An option may replace PATH, so the options are exported only once the homes are known.
  _CONTAINER_USER_HOME=$(home_of "$(. ./devcontainer-features.env && printf '%s' "$_CONTAINER_USER")")
  _REMOTE_USER_HOME=$(home_of "$(. ./devcontainer-features.env && printf '%s' "$_REMOTE_USER")")
  export _CONTAINER_USER_HOME _REMOTE_USER_HOME
  set -a
  . ./devcontainer-features.env
  exec ./install.sh
)
cd /
rm -rf "${0%/*/*}"
