#!/bin/sh
# launcher.sh SHELL_FLAGS ENV_ARGUMENT... runs a command with the variables that the user's shell sets up.

if [ -n "$1" ]; then
  image_path=$PATH
  shell=$(getent passwd "$(id -u)" 2>/dev/null | cut -d: -f7)
  eval "$("${shell:-/bin/sh}" "$1" '/bin/sh -c "export -p" >&3' 3>&1 >/dev/null 2>&1 </dev/null)"

  # Debian's /etc/profile discards the image's PATH. It comes back, after what the shell added.
  added=
  rest=$PATH:
  while [ -n "$rest" ]; do
    folder=${rest%%:*}
    rest=${rest#*:}
    case :$image_path: in
      *":$folder:"*) ;;
      *) added=$added$folder: ;;
    esac
  done
  PATH=$added$image_path
fi
shift
exec env "$@"
