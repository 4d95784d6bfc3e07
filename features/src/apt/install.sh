#!/bin/sh
set -euf
# shellcheck source=features/src/apt/helpers.sh
. ./helpers.sh
require_debian

names=$(printf '%s' "$PACKAGES" | tr , ' ')
[ -n "$names" ] || exit 0

# To apt, other text is an option, a file, a pattern or a removal.
for name in $names; do
  case $name in
    [!a-z0-9]* | *[!a-z0-9+.-]* | *- | ?) fail "'$name' is not a package's bare name" ;;
  esac
done

# Without this check, apt reads an unknown name that holds a dot or a plus as a pattern.
apt_get update || true
for name in $names; do
  apt-cache pkgnames --all-names -- "$name" | grep -qxF -- "$name" ||
    fail "the image's sources have no package named '$name'; check its name for this distribution"
done
# shellcheck disable=SC2086
apt_install $names
