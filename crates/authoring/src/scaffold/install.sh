#!/bin/sh
# Runs as root while the image is built, in this folder. Each option is a variable, in upper case.
set -eu
# Reach the network only through these functions, which time out and retry.
# shellcheck source=/dev/null
. ./helpers.sh

mkdir -p /usr/local/bin /usr/local/share/FEATURE_ID
printf '%s\n' "$GREETING" >/usr/local/share/FEATURE_ID/greeting
printf '#!/bin/sh\ncat /usr/local/share/FEATURE_ID/greeting\n' >/usr/local/bin/greet-FEATURE_ID
chmod 755 /usr/local/bin/greet-FEATURE_ID
