#!/bin/sh
set -eu
PATH=/opt/agent/bin:$PATH
release=${MIRROR%/}/v${VERSION#v} archive=no-mistakes-v${VERSION#v}-linux-$(dpkg --print-architecture).tar.gz

for file in checksums.txt "$archive"; do
  curl --fail --silent --show-error --location --retry 4 --connect-timeout 20 --speed-limit 1024 --speed-time 60 \
    --output "$file" --url "$release/$file" || {
    echo "error: cannot download no-mistakes; put mirror=URL or none in config/crew-container-feature" >&2
    exit 1
  }
done
grep -F " $archive" checksums.txt | sha256sum --check --quiet
tar -xzf "$archive" -C /usr/local/bin --no-same-owner no-mistakes

NODE_EXTRA_CA_CERTS=${NODE_EXTRA_CA_CERTS:-/etc/ssl/certs/ca-certificates.crt} npm install --global \
  --prefix /opt/gh-axi --cache "$PWD/cache" --ignore-scripts --no-audit --no-fund --loglevel error "gh-axi@$GHAXIVERSION"
# It is bound to this Node by its path, whichever the project selects.
printf '#!/bin/sh\nexec %s /opt/gh-axi/bin/gh-axi "$@"\n' "$(node -p process.execPath)" >/usr/local/bin/gh-axi
chmod 755 /usr/local/bin/gh-axi
gh-axi --version
rm -r checksums.txt "$archive" cache
