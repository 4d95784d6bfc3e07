# shellcheck shell=bash
need jq:jq tmux:tmux

# shellcheck source=scripts/lib/peers.sh
. scripts/lib/peers.sh
provide_peer devcontainer @devcontainers/cli@0.92.0
if ! docker image inspect localhost/cofferdam-feature-base:trixie >/dev/null 2>&1; then
  command -v rustup >/dev/null || die "install rustup, which the test of the rust Feature copies, then run this again"
  say "making the base image for the built-in Features' tests"
  scripts/feature-base "$peers/node"
fi
