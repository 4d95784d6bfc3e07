#!/bin/bash
set -ex
export EXPECTED_MODULES=cowsay EXPECTED_CLIS=claude EXPECTED_ADDONS=yes EXPECTED_PACKAGES=tree
# Debian 12 has the older Compose, and no kind.
export EXPECTED_COMPOSE=docker-compose EXPECTED_KIND=
for test in each/*.sh; do bash "$test"; done
id -nG agent | grep -w docker
