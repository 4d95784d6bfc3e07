# shellcheck shell=bash
# Installs the Debian packages that a script needs, and says which.

say() { printf '==> %s\n' "$*" >&2; }

die() {
  printf 'error: %s\n' "$*" >&2
  exit 1
}

as_root() {
  if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

# need COMMAND:PACKAGE... installs the package of each command that is missing.
# A COMMAND that starts with a slash is a file to look for.
need() {
  local pair probe missing=()
  for pair in "$@"; do
    probe=${pair%%:*}
    [[ $probe = /* && -e $probe ]] || PATH=$PATH:/usr/sbin:/sbin command -v "$probe" >/dev/null || missing+=("${pair#*:}")
  done
  [ ${#missing[@]} -gt 0 ] || return 0
  command -v apt-get >/dev/null || die "install ${missing[*]} (Debian's package names), then run this again"
  say "installing Debian packages: ${missing[*]}"
  # apt fails if another job is using it.
  as_root flock --close /etc/apt sh -ec 'apt-get update -qq >&2
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@" >/dev/null' apt "${missing[@]}"
}
