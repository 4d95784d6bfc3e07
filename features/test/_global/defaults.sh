#!/bin/bash
set -ex
export EXPECTED_MODULES=cowsay
for test in each/*.sh; do bash "$test"; done
