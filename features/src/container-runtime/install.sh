#!/bin/sh
set -euf
# shellcheck source=features/src/container-runtime/helpers.sh
. ./helpers.sh
require_debian

members=$(printf '%s' "$USERS" | tr , ' ')
for user in $members; do
  getent passwd -- "$user" >/dev/null ||
    fail "the option users names '$user', who is not in the image; install the Feature that makes this user first"
done

# packaged TOOL PACKAGE... prints the first of these packages that the distribution has.
packaged() {
  tool=$1
  shift
  apt_first "$@" || fail "this distribution has no package of $tool; set ${tool}Version=none, or give version a number"
}

from_distribution() {
  apt_update
  # Debian 13 has the client in a package of its own.
  packages="docker.io $(apt_first docker-cli || true)"
  [ "$COMPOSEVERSION" = none ] || packages="$packages $(packaged compose docker-compose-v2 docker-compose)"
  [ "$KINDVERSION" = none ] || packages="$packages $(packaged kind kind)"
  [ "$KUBECTLVERSION" = none ] || packages="$packages $(packaged kubectl kubectl kubernetes-client)"
  # shellcheck disable=SC2086
  apt_install ca-certificates iptables passwd $packages
  # A user's login shell has no sbin on its PATH.
  [ ! -e /usr/sbin/dockerd ] || ln -sf /usr/sbin/dockerd /usr/local/bin/dockerd
}

# program URL SUFFIX_OF_CHECKSUM PATH
program() {
  fetch_verified "$1" download "$1$2"
  install -D -m 755 download "$3"
  rm download
}

from_vendors() {
  apt_install ca-certificates curl iptables passwd procps xz-utils
  fetch "${MIRROR%/}/linux/static/stable/$machine/docker-$VERSION.tgz" docker.tgz
  found=$(sha256sum <docker.tgz)
  case ,$(printf '%s' "$SHA256" | tr A-F a-f), in
    *,"${found%% *}",*) ;;
    *) fail "docker-$VERSION.tgz has the checksum ${found%% *}, which the option sha256 does not list; set it along with version" ;;
  esac
  tar -xzf docker.tgz -C /usr/local/bin --strip-components 1 --no-same-owner
  rm docker.tgz
  [ "$COMPOSEVERSION" = none ] || program "${COMPOSEMIRROR%/}/v${COMPOSEVERSION#v}/docker-compose-linux-$machine" \
    .sha256 /usr/local/lib/docker/cli-plugins/docker-compose
  [ "$KINDVERSION" = none ] ||
    program "${KINDMIRROR%/}/v${KINDVERSION#v}/kind-linux-$arch" .sha256sum /usr/local/bin/kind
  [ "$KUBECTLVERSION" = none ] ||
    program "${KUBECTLMIRROR%/}/v${KUBECTLVERSION#v}/bin/linux/$arch/kubectl" .sha256 /usr/local/bin/kubectl
}

if [ "$VERSION" = system ]; then from_distribution; else from_vendors; fi
getent group docker >/dev/null || groupadd --system docker
for user in $members; do usermod --append --groups docker -- "$user"; done
