#!/bin/bash
set -e
EXPECTED_MODULES=cowsay bash test.sh
