# shellcheck shell=bash
# Installs the tools that cofferdam is compared with. They come from npm, and need Node 22.

peers=$COFFERDAM_TEST_TOOLS/features

# provide_peer PROGRAM PACKAGE puts PROGRAM in $peers/node_modules/.bin, and Node in $peers/node.
provide_peer() {
  if [ ! -x "$peers/node/bin/node" ]; then
    command -v micromamba >/dev/null || die "install micromamba, which provides Node 22 from conda-forge, then run this again"
    say "installing Node 22 in $peers"
    micromamba create --yes --quiet --prefix "$peers/node" --channel conda-forge nodejs=22 >/dev/null
  fi
  [ ! -x "$peers/node_modules/.bin/$1" ] || return 0
  say "installing $2 in $peers"
  PATH=$peers/node/bin:$PATH NODE_EXTRA_CA_CERTS=${NODE_EXTRA_CA_CERTS:-/etc/ssl/certs/ca-certificates.crt} \
    npm install --silent --prefix "$peers" "$2"
}
