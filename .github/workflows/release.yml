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
      - uses: actions/setup-node@v5
        with:
          node-version: 24
      - uses: astral-sh/setup-uv@v7
        with:
          enable-cache: false
      - run: rustup toolchain install 1.95 --profile minimal
      - run: rustup default 1.95
      - run: cargo test --locked
      - run: bash .ci/package "$GITHUB_REF_NAME"
        shell: bash
      - name: Start the packages, since a published version cannot be replaced
        run: |
          uvx --no-index --find-links pypi hobnob --version
          npm install --offline --prefix "$RUNNER_TEMP/npm" ./npm/*.tgz ./npm/platforms/*.tgz
          "$RUNNER_TEMP/npm/node_modules/.bin/hobnob" --version
        shell: bash
        working-directory: target/dist
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.os }}
          path: target/dist/*
          if-no-files-found: error

  github:
    needs: build
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
      - run: mv ./*/hobnob-* .
      - run: sha256sum hobnob-* > SHA256SUMS
      - run: gh release create "$GITHUB_REF_NAME" hobnob-* SHA256SUMS --verify-tag --notes "CHANGELOG.md, in each archive, says what is new and how to upgrade."
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}

  pypi:
    needs: build
    runs-on: ubuntu-latest
    environment: release
    permissions:
      id-token: write
    steps:
      - uses: actions/download-artifact@v5
      - run: mkdir dist && mv ./*/pypi/*.whl dist
      - uses: pypa/gh-action-pypi-publish@release/v1
        with:
          skip-existing: true

  npm:
    needs: build
    runs-on: ubuntu-latest
    environment: release
    permissions:
      id-token: write
    steps:
      - uses: actions/download-artifact@v5
      # Trusted publishing needs npm 11.5.1 or later.
      - uses: actions/setup-node@v5
        with:
          node-version: 24
      # The launcher goes last, so that nobody gets it without a binary. Every build packs the same one.
      - name: Publish what an earlier try has not
        run: |
          for package in ./*/npm/platforms/*.tgz ./ubuntu-24.04/npm/*.tgz; do
            release=$(tar -xzOf "$package" package/package.json | jq -r '"\(.name)@\(.version)"')
            npm view "$release" version 2>/dev/null | grep . || npm publish "$package"
          done
