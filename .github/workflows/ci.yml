name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v6
      - run: rustup toolchain install 1.100 --component clippy,rustfmt && rustup default 1.100
      - uses: actions/setup-node@v6
        with:
          node-version: 26
      - name: Let Codex's sandbox start
        run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      - run: .ci/run

  macos:
    runs-on: macos-26
    steps:
      - uses: actions/checkout@v6
      - run: rustup toolchain install 1.100 && rustup default 1.100
      - run: cargo test --locked

  # The tests' agents are shell scripts, so here the binary is only built and started.
  windows:
    runs-on: windows-2025
    steps:
      - uses: actions/checkout@v6
      - run: rustup toolchain install 1.100 && rustup default 1.100
      - run: cargo build --locked
      - run: target/debug/vibe.exe --version
      - run: target/debug/vibe.exe list
