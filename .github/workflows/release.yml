name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: write

jobs:
  release:
    # The binary needs a libc as new as the one that it was built on.
    runs-on: ubuntu-22.04
    steps:
      - uses: actions/checkout@v6
      - name: Check that the tag is the version
        run: grep --line-regexp --fixed-strings "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
      - name: Install the tools
        run: |
          rustup toolchain install 1.95 --profile minimal --component llvm-tools
          rustup default 1.95
          python3 -m pip install wheel
      - run: release/build
      - name: Draft the release
        run: gh release create "$GITHUB_REF_NAME" --draft --verify-tag --notes "See CHANGELOG.md." target/dist/*
        env:
          GH_TOKEN: ${{ github.token }}
