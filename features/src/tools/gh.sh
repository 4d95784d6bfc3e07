# shellcheck shell=sh disable=SC2154
# The installer of gh. Each Feature that needs it has an identical copy.

# gh_packages VERSION prints the distribution's packages that install_gh needs.
gh_packages() {
  echo ca-certificates curl git
  [ "$1" != system ] || command -v gh >/dev/null || echo gh
}

# install_gh VERSION MIRROR
install_gh() {
  [ "$1" != system ] || return 0
  release=${2%/}/v${1#v}/gh_${1#v}
  fetch_verified "${release}_linux_$arch.tar.gz" gh.tar.gz "${release}_checksums.txt"
  tar -xzf gh.tar.gz -C /usr/local/bin --strip-components 2 --no-same-owner "gh_${1#v}_linux_$arch/bin/gh"
  rm gh.tar.gz
}
