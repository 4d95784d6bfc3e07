# shellcheck shell=sh disable=SC2154
# The installer of Node. Each Feature that needs it has an identical copy.

# The last npm that runs on Node 18 and on all later ones.
npm_version=10.9.11
npm_sha256=3ffefbb855a4fe1789b2bb94b529a3e8cd2f16b2a8b87cdef4c0a3c2085983ff

# node_packages VERSION prints the distribution's packages that install_node needs.
node_packages() {
  echo ca-certificates curl
  [ "$1" != system ] || command -v node >/dev/null || echo nodejs
}

# install_node VERSION MIRROR FOLDER. A downloaded Node goes in FOLDER, and first on PATH.
install_node() {
  if [ "$1" = system ]; then
    command -v npm >/dev/null || unpack_npm || apt_install npm
    return
  fi
  release=$(node_release "${1#v}" "${2%/}")
  fetch_verified "${2%/}/$release/node-$release-linux-$node_arch.tar.gz" node.tar.gz \
    "${2%/}/$release/SHASUMS256.txt"
  rm -rf "$3"
  mkdir -p "$3"
  tar -xzf node.tar.gz -C "$3" --strip-components 1 --no-same-owner
  rm node.tar.gz
  PATH=$3/bin:$PATH
}

node_major() {
  node -p 'parseInt(process.versions.node)'
}

# node_release VERSION MIRROR prints the newest release that starts with VERSION.
node_release() {
  case $1 in
    *.*.*) echo "v$1" ;;
    *)
      fetch "$2/index.tab" index.tab
      awk -v start="v$1." 'index($1, start) == 1 { print $1; found = 1; exit } END { exit !found }' index.tab ||
        fail "there is no release of Node $1; choose another version"
      ;;
  esac
}

# The distribution's npm is some 360 packages, and npm's own release is one archive.
# It fails on an older Node, and where the registry wants a login.
unpack_npm() {
  [ "$(node_major)" -ge 18 ] &&
    fetch_once "$(npm_registry)/npm/-/npm-$npm_version.tgz" npm.tgz &&
    [ "$(sha256sum <npm.tgz)" = "$npm_sha256  -" ] &&
    mkdir -p /usr/local/lib/node_modules/npm &&
    tar -xzf npm.tgz -C /usr/local/lib/node_modules/npm --strip-components 1 --no-same-owner &&
    printf 'prefix=/usr/local\nglobalconfig=/etc/npmrc\n' >/usr/local/lib/node_modules/npm/npmrc &&
    ln -sf ../lib/node_modules/npm/bin/npm-cli.js /usr/local/bin/npm &&
    ln -sf ../lib/node_modules/npm/bin/npx-cli.js /usr/local/bin/npx
}

# The registry that npm will use: the one in the image's settings, or else npm's default.
npm_registry() {
  registry=$(sed -n 's/^registry *= *"\{0,1\}\([^"[:space:]]*\).*/\1/p' /etc/npmrc ~/.npmrc 2>/dev/null | tail -n 1)
  registry=${npm_config_registry:-${NPM_CONFIG_REGISTRY:-${registry:-$(npm_default_registry)}}}
  echo "${registry%/}"
}

# It is read from the distribution's package, which is only unpacked.
npm_default_registry() (
  cd "$(mktemp -d)" || exit
  trap 'rm -rf "$PWD"' EXIT
  set -- -o APT::Sandbox::User=root download npm
  { apt_get "$@" 2>/dev/null || { apt_get update && apt_get "$@"; }; } >&2 &&
    find . -name '*.deb' -exec dpkg-deb --fsys-tarfile {} \; | tar -xO --wildcards '*/definitions.js' |
    sed -n "/('registry', {/,/default:/s/.*default: '\(http.*\)'.*/\1/p"
)
