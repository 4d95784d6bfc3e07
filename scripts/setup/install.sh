# shellcheck shell=bash
# What reads the generated files, and installs the wheel.
need fish:fish mandoc:mandoc zsh:zsh /usr/share/doc/python3-venv:python3-venv \
  /usr/lib/python3/dist-packages/jsonschema:python3-jsonschema /usr/lib/python3/dist-packages/wheel:python3-wheel
