#!/bin/sh
set -euf
# shellcheck source=features/src/go/helpers.sh
. ./helpers.sh
require_debian

root=/usr/local/go
path=/opt/go

if [ "$VERSION" = system ]; then
  apt_install gcc libc6-dev ca-certificates git golang-go
  rm -rf $root
  ln -s "$(env -u GOROOT /usr/bin/go env GOROOT)" $root
else
  apt_install gcc libc6-dev ca-certificates git curl
  archive=${MIRROR%/}/go${VERSION#go}.linux-$arch.tar.gz
  fetch_verified "$archive" go.tar.gz "$archive.sha256"
  rm -rf $root
  tar -xzf go.tar.gz -C /usr/local --no-same-owner go
  rm go.tar.gz
fi

# The image may run under a uid that has no home to keep these in.
install -d -m 777 $path $path/bin $path/cache
on_login go "export GOPATH=$path GOCACHE=$path/cache PATH=\"$root/bin:$path/bin:\$PATH\""
