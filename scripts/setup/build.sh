# shellcheck shell=bash
need docker-registry:docker-registry openssl:openssl ps:procps /usr/bin/python3:python3

if ! docker buildx version >/dev/null 2>&1 && [ ! -x "$COFFERDAM_TEST_TOOLS/buildx/bin/docker-buildx" ]; then
  command -v micromamba >/dev/null || die "install Docker's buildx plugin, or micromamba to fetch it, then run this again"
  say "installing Docker's buildx plugin in $COFFERDAM_TEST_TOOLS/buildx"
  micromamba create --yes --quiet --prefix "$COFFERDAM_TEST_TOOLS/buildx" --channel conda-forge docker-buildx >/dev/null
fi
