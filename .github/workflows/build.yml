name: Build

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

env:
  RUSTUP_TOOLCHAIN: 1.95.0

defaults:
  run:
    shell: bash

jobs:
  checks:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component clippy,rustfmt
      - run: .ci/run

  packages:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: scripts/release
      - uses: actions/upload-artifact@v4
        with:
          name: packages
          path: dist

  platforms:
    needs: packages
    strategy:
      fail-fast: false
      matrix:
        include:
          - { runner: ubuntu-24.04, platform: linux-x86_64 }
          - { runner: ubuntu-24.04-arm, platform: linux-aarch64 }
          - { runner: macos-15, platform: macos-arm64 }
          - { runner: windows-2025, platform: windows-x86_64 }
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - uses: actions/download-artifact@v5
        with:
          name: packages
          path: dist
      - name: Test the wheel
        run: |
          python -m pip install jax mpmath pytest
          python -m pip install --no-index --find-links dist --only-binary :all: pjrt-rust-cpu
          python examples/train_transformer.py
          python -m pytest tests/python/test_{attention,complex,layers,math,sums}.py
      - name: Test pjrt-run
        run: |
          tar --extract --file dist/pjrt-run-*-${{ matrix.platform }}.tar.gz
          ./pjrt-run --help
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - name: Test the kernels and the code generators
        run: cargo test --locked --profile checked --package=pjrt-cpu-{jit,kernels-array,kernels-base,kernels-dot,kernels-linalg}
      - name: Test whole programs
        run: |
          cargo build --locked --profile checked --package pjrt-cpu-tests --bin conformance
          target/checked/conformance check tests/programs
          target/checked/conformance random 0 500

  release:
    if: github.ref_type == 'tag'
    needs: [checks, platforms]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          name: packages
          path: dist
      - run: gh release create "$GITHUB_REF_NAME" dist/* --repo "$GITHUB_REPOSITORY" --verify-tag --generate-notes
        env:
          GH_TOKEN: ${{ github.token }}
