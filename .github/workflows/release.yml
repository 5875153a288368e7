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
          - { os: ubuntu-24.04, target: x86_64-unknown-linux-musl }
          - { os: ubuntu-24.04-arm, target: aarch64-unknown-linux-musl }
          - { os: macos-26, target: aarch64-apple-darwin }
          - { os: macos-26-intel, target: x86_64-apple-darwin }
          - { os: windows-2025, target: x86_64-pc-windows-msvc }
    runs-on: ${{ matrix.os }}
    defaults:
      run:
        shell: bash
    env:
      CARGO_BUILD_TARGET: ${{ matrix.target }}
      # Without this the binary would need Microsoft's C runtime to be installed.
      CARGO_TARGET_X86_64_PC_WINDOWS_MSVC_RUSTFLAGS: -C target-feature=+crt-static
    steps:
      - uses: actions/checkout@v6
      - run: rustup toolchain install 1.100 --target "$CARGO_BUILD_TARGET" && rustup default 1.100
      - name: Install the C compiler that libgit2 needs for a static binary
        if: runner.os == 'Linux'
        run: |
          sudo apt-get update -q
          sudo apt-get install -qy musl-tools
          echo "CC_${CARGO_BUILD_TARGET//-/_}=musl-gcc" >> "$GITHUB_ENV"
      - if: runner.os != 'Windows'
        run: cargo test --locked
      - run: cargo build --locked --release
      - name: Start and pack
        run: |
          archive="$PWD/vibe-$GITHUB_REF_NAME-$CARGO_BUILD_TARGET"
          cp README.md LICENSE "target/$CARGO_BUILD_TARGET/release"
          cd "target/$CARGO_BUILD_TARGET/release"
          ./vibe --version
          if [[ $RUNNER_OS == Windows ]]; then
            7z a "$archive.zip" vibe.exe README.md LICENSE
          else
            tar czf "$archive.tar.gz" vibe README.md LICENSE
          fi
      - uses: actions/upload-artifact@v6
        with:
          name: ${{ matrix.target }}
          path: |
            vibe-*.tar.gz
            vibe-*.zip

  publish:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v7
        with:
          merge-multiple: true
      - name: Draft the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          sha256sum vibe-* > SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --draft --verify-tag \
            --notes "See CHANGELOG.md." vibe-* SHA256SUMS
