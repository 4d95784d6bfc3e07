# shellcheck shell=bash
# Installs what the tests need. Source scripts/lib/engine.sh first.

provide_packages() {
  need docker-registry:docker-registry git-lfs:git-lfs jq:jq newuidmap:uidmap openssl:openssl ps:procps setpriv:util-linux tmux:tmux \
    fish:fish ssh:openssh-client sshd:openssh-server mandoc:mandoc strace:strace zsh:zsh gpg:gnupg xclip:xclip Xvfb:xvfb \
    /usr/share/doc/busybox-static:busybox-static \
    /usr/bin/python3:python3 /usr/share/doc/python3-venv:python3-venv \
    /usr/lib/python3/dist-packages/jsonschema:python3-jsonschema /usr/lib/python3/dist-packages/wheel:python3-wheel
}

provide_the_rest() {
  provide_base trixie
  (provide_network_tools && provide_services) &
  provide_buildx
  provide_glab
  provide_compose
  provide_feature_base
  provide_servers
  wait $!
}

provide_buildx() {
  if docker buildx version >/dev/null 2>&1 || [ -x "$COFFERDAM_TEST_TOOLS/buildx/bin/docker-buildx" ]; then return; fi
  command -v micromamba >/dev/null || die "install Docker's buildx plugin, or micromamba to fetch it, then run this again"
  say "installing Docker's buildx plugin in $COFFERDAM_TEST_TOOLS/buildx"
  micromamba create --yes --quiet --prefix "$COFFERDAM_TEST_TOOLS/buildx" --channel conda-forge docker-buildx >/dev/null
}

provide_glab() {
  [ ! -x "$COFFERDAM_TEST_TOOLS/glab/bin/glab" ] || return 0
  command -v micromamba >/dev/null || die "install micromamba, which provides glab from conda-forge, then run this again"
  say "installing glab in $COFFERDAM_TEST_TOOLS/glab"
  micromamba create --yes --quiet --prefix "$COFFERDAM_TEST_TOOLS/glab" --channel conda-forge glab=1.91 >/dev/null
}

provide_compose() {
  [ ! -x "$COFFERDAM_TEST_TOOLS/compose/bin/docker-compose" ] || return 0
  command -v micromamba >/dev/null || die "install micromamba, which provides Compose from conda-forge, then run this again"
  say "installing Compose in $COFFERDAM_TEST_TOOLS/compose"
  micromamba create --yes --quiet --prefix "$COFFERDAM_TEST_TOOLS/compose" --channel conda-forge docker-compose >/dev/null
}

provide_services() {
  local target
  for target in postgres redis tools; do
    if docker image inspect "localhost/cofferdam-services:$target" >/dev/null 2>&1; then continue; fi
    say "building the image $target, for the tests of services"
    docker build --quiet --target "$target" --tag "localhost/cofferdam-services:$target" scripts/services >/dev/null
  done
}

# The reference CLI, and the base on which the built-in Features are compared under it.
provide_feature_base() {
  # shellcheck source=scripts/lib/peers.sh
  . scripts/lib/peers.sh
  provide_peer devcontainer @devcontainers/cli@0.92.0
  if docker image inspect localhost/cofferdam-feature-base:2 >/dev/null 2>&1; then return; fi
  command -v rustup >/dev/null || die "install rustup, which the test of the rust Feature copies, then run this again"
  say "making the base image for the built-in Features' tests"
  scripts/feature-base "$peers/node"
}

# Real registries of npm and Python, and the MCP SDK.
provide_servers() {
  local python=$COFFERDAM_TEST_TOOLS/servers
  provide_peer verdaccio verdaccio@6.10.4
  [ ! -x "$python/bin/pypi-server" ] || return 0
  say "installing pypiserver and the MCP SDK in $python"
  /usr/bin/python3 -m venv "$python"
  "$python/bin/pip" install --quiet --no-compile 'pypiserver[passlib]==2.4.3' mcp==2.4.1
}

# An image with the everyday tools that must work behind the broker.
provide_network_tools() {
  if docker image inspect localhost/cofferdam-network-tools:1 >/dev/null 2>&1; then return; fi
  say "building an image with cargo, gh, go, java, npm, pip and ssh"
  docker build --quiet --tag localhost/cofferdam-network-tools:1 - >/dev/null <<'DOCKERFILE'
FROM localhost/cofferdam-base:trixie
RUN apt-get update -qq \
 && apt-get install -y -qq --no-install-recommends -o Dpkg::Options::=--force-unsafe-io \
    cargo default-jre-headless gh golang-go npm openssh-client python3-pip \
 && apt-get clean && rm -r /var/lib/apt/lists/*
DOCKERFILE
}
