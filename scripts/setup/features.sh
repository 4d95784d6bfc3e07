# shellcheck shell=bash
need jq:jq tmux:tmux

feature_tools=$COFFERDAM_TEST_TOOLS/features
if [ ! -x "$feature_tools/node/bin/node" ]; then
  command -v micromamba >/dev/null || die "install micromamba, which provides Node 22 from conda-forge, then run this again"
  say "installing Node 22 in $feature_tools"
  micromamba create --yes --quiet --prefix "$feature_tools/node" --channel conda-forge nodejs=22 >/dev/null
fi
if [ ! -x "$feature_tools/node_modules/.bin/devcontainer" ]; then
  say "installing the reference Dev Container CLI in $feature_tools"
  PATH=$feature_tools/node/bin:$PATH NODE_EXTRA_CA_CERTS=${NODE_EXTRA_CA_CERTS:-/etc/ssl/certs/ca-certificates.crt} \
    npm install --silent --prefix "$feature_tools" @devcontainers/cli@0.92.0
fi
if ! docker image inspect localhost/cofferdam-feature-base:trixie >/dev/null 2>&1; then
  command -v rustup >/dev/null || die "install rustup, which the test of the rust Feature copies, then run this again"
  say "making the base image for the built-in Features' tests"
  scripts/feature-base "$feature_tools/node"
fi
