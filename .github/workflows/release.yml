# Not yet run: the project's own CI has no macOS, no arm64 and no musl target.
name: Release
on:
  workflow_dispatch:
  push:
    tags: [v*]
permissions:
  contents: read
jobs:
  package:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { runner: ubuntu-24.04, arch: x86_64, system: unknown-linux-musl }
          - { runner: ubuntu-24.04-arm, arch: aarch64, system: unknown-linux-musl }
          - { runner: macos-15-intel, arch: x86_64, system: apple-darwin }
          - { runner: macos-15, arch: aarch64, system: apple-darwin }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    env:
      TRIPLE: ${{ matrix.arch }}-${{ matrix.system }}
      # The guest is a Linux program on every host.
      GUEST_TRIPLE: ${{ matrix.arch }}-unknown-linux-musl
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - if: runner.os == 'Linux'
        run: |
          sudo apt-get update && sudo apt-get install -y musl-tools
          echo "CC_${TRIPLE//-/_}=musl-gcc" >>"$GITHUB_ENV"
      - run: rustup update stable && rustup default stable && rustup target add "$TRIPLE" "$GUEST_TRIPLE"
      - run: cargo build --locked --profile dist --package cofferdam --target "$TRIPLE"
      - run: scripts/package.py --target "$TRIPLE" "target/$TRIPLE/dist/cofferdam" dist
      - run: python -m venv trial && trial/bin/pip install --no-index dist/*.whl
      - if: github.ref_type == 'tag'
        run: test "$(trial/bin/cofferdam --version)" = "cofferdam ${GITHUB_REF_NAME#v}"
      # The macOS runners have no engine.
      - if: runner.os == 'Linux'
        run: trial/bin/cofferdam run --rm --image debian:trixie-slim -- true
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ env.TRIPLE }}
          path: dist/
  draft:
    if: github.ref_type == 'tag'
    needs: package
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - run: gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --draft --generate-notes dist/*
        env:
          GH_TOKEN: ${{ github.token }}
