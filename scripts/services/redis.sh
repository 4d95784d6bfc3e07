#!/bin/sh
set -eu
chown -R redis .
exec setpriv --reuid redis --regid redis --init-groups "$@"
