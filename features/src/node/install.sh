#!/bin/sh
set -euf
# shellcheck source=features/src/node/helpers.sh
. ./helpers.sh
# shellcheck source=features/src/node/node.sh
. ./node.sh
require_debian

home=/opt/node

# node-gyp would download the vendor's headers, which do not fit the distribution's build.
headers=
node=$(command -v node || echo /usr/bin/node)
if [ "$VERSION:$node" = system:/usr/bin/node ] && [ ! -e /usr/include/node/node.h ]; then
  headers=libnode-dev
fi

# shellcheck disable=SC2046
apt_add $(node_packages "$VERSION") $headers
install_node "$VERSION" "$MIRROR" $home
apt_clean
mkdir -p $home/bin $home/etc $home/lib
[ -z "$headers" ] || printf '\nnodedir=/usr\n' >>/etc/npmrc
ln -sf /etc/npmrc $home/etc/npmrc

# Both switch to the version that a project names. The default pnpm needs Node 18.
set --
[ "$YARNVERSION" = none ] || set -- "yarn@$YARNVERSION"
[ "$PNPMVERSION" = none ] || [ "$(node_major)" -lt 18 ] || set -- "$@" "pnpm@$PNPMVERSION"
[ $# -eq 0 ] || npm_run install --global --prefix $home --loglevel error -- "$@"

# The image may run under any uid, and `npm install --global` writes here.
find $home -type d -exec chmod a+rwx {} +
on_login node "export NPM_CONFIG_PREFIX=$home PATH=\"$home/bin:\$PATH\""
