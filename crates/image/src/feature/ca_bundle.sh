#!/bin/sh
set -eu

# update-ca-certificates reads this folder, should a later Feature install or run it.
mkdir -p /usr/local/share/ca-certificates /etc/ssl/certs
cat extra.crt >/usr/local/share/ca-certificates/cofferdam-extra.crt
cat extra.crt >>/etc/ssl/certs/ca-certificates.crt

if [ -d /etc/pki/ca-trust/source/anchors ]; then
  cat extra.crt >/etc/pki/ca-trust/source/anchors/cofferdam-extra.crt
  update-ca-trust
fi
