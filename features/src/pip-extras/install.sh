#!/bin/sh
set -euf
# shellcheck source=features/src/pip-extras/helpers.sh
. ./helpers.sh
require_debian

[ -n "$REQUIREMENTS" ] || exit 0

apt_install ca-certificates
command -v python3 >/dev/null || apt_install python3
if ! python3 -m pip --version >/dev/null 2>&1; then
  if [ "$(command -v python3)" = /usr/bin/python3 ]; then apt_install python3-pip; else python3 -m ensurepip; fi
fi

# Debian reserves its Python for apt. pip puts these in /usr/local, and leaves apt's files alone.
export PIP_BREAK_SYSTEM_PACKAGES=1 PIP_ROOT_USER_ACTION=ignore
# shellcheck disable=SC2086
pip_install python3 -- $REQUIREMENTS

# A Python such as Conda's is on the image's PATH only.
programs=$(python3 -c 'import sysconfig; print(sysconfig.get_path("scripts"))')
[ "$programs" = /usr/local/bin ] || on_login pip-extras "export PATH=\"$programs:\$PATH\""
