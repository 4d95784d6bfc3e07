#!/bin/bash
set -e
EXPECTED_BINS=greet bash test.sh
test "$(greet)" = hello
