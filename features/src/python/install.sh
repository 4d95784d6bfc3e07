#!/bin/sh
set -euf
# shellcheck source=features/src/python/helpers.sh
. ./helpers.sh
# shellcheck source=features/src/python/python.sh
. ./python.sh
require_debian

home=/opt/python
python=$(command -v python3 || echo /usr/bin/python3)
# An environment from an earlier install is about to be replaced.
[ "$python" != $home/bin/python3 ] || python=$(realpath "$python")

headers=
[ "$VERSION:$python" != system:/usr/bin/python3 ] || headers=python3-dev
# shellcheck disable=SC2046
apt_install $(python_packages) $headers

if ! command -v uv >/dev/null; then
  python_environment /usr/bin/python3 /opt/uv "uv==$UVVERSION"
  ln -sf /opt/uv/bin/uv /opt/uv/bin/uvx /usr/local/bin/
fi
[ "$VERSION" = system ] || python=$(download_python "$VERSION" "$MIRROR" /opt/python-builds)

# The distribution keeps pip out of its own Python, and the image may run under any uid.
rm -rf $home
python_environment "$python" $home
sed -i 's/^include-system-site-packages = .*/include-system-site-packages = true/' $home/pyvenv.cfg
find $home -type d -exec chmod a+rwx {} +
on_login python "export PATH=\"$home/bin:\$PATH\""
