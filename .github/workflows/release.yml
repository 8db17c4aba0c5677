name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  build:
    strategy:
      matrix:
        include:
          # A binary needs a glibc no older than the one that it was built with, and this image has 2.31.
          - { os: ubuntu-24.04, container: "rust:1.95-bullseye" }
          - { os: ubuntu-24.04-arm, container: "rust:1.95-bullseye" }
          - { os: macos-15 }
          - { os: macos-15-intel }
          - { os: windows-latest }
    runs-on: ${{ matrix.os }}
    container: ${{ matrix.container }}
    steps:
      - uses: actions/checkout@v5
      - run: rustup toolchain install 1.95 --profile minimal
      - run: rustup default 1.95
      - run: cargo test --locked
      - run: bash .ci/package "$GITHUB_REF_NAME"
        shell: bash
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.os }}
          path: target/dist/*
          if-no-files-found: error

  publish:
    needs: build
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          merge-multiple: true
      - run: sha256sum hobnob-* > SHA256SUMS
      - run: gh release create "$GITHUB_REF_NAME" hobnob-* SHA256SUMS --verify-tag --notes "CHANGELOG.md, in each archive, says what is new and how to upgrade."
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
