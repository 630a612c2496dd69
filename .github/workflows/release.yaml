name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

env:
  RUSTUP_TOOLCHAIN: "1.95"

jobs:
  test:
    uses: ./.github/workflows/ci.yaml

  names:
    runs-on: ubuntu-24.04
    outputs:
      version: ${{ steps.names.outputs.version }}
      image: ${{ steps.names.outputs.image }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - id: names
        name: Check the tag against the crate and the chart
        run: |
          version="${GITHUB_REF_NAME#v}"
          require() { grep -qxF "$2" "$1" || { echo "::error file=$1::The tag needs the line: $2"; exit 1; }; }
          require Cargo.toml "version = \"$version\""
          require deploy/chart/Chart.yaml "version: $version"
          require deploy/chart/Chart.yaml "appVersion: $version"
          # Registries take only lower-case names.
          printf '%s\n' "version=$version" "image=ghcr.io/${GITHUB_REPOSITORY,,}" >> "$GITHUB_OUTPUT"

  binary:
    needs: names
    strategy:
      matrix:
        include:
          - { target: x86_64-unknown-linux-musl, runner: ubuntu-24.04 }
          - { target: aarch64-unknown-linux-musl, runner: ubuntu-24.04-arm }
          - { target: x86_64-apple-darwin, runner: macos-15-intel }
          - { target: aarch64-apple-darwin, runner: macos-15 }
    runs-on: ${{ matrix.runner }}
    env:
      TARGET: ${{ matrix.target }}
      VERSION: ${{ needs.names.outputs.version }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --target "$TARGET"
      # Zig's musl has a much faster memcpy. Without -pie the binary would have fixed addresses.
      - if: runner.os == 'Linux'
        run: |
          python3 -m venv "$RUNNER_TEMP/zig"
          PATH="$RUNNER_TEMP/zig/bin:$PATH"
          pip install ziglang==0.15.2 cargo-zigbuild==0.24.1
          cargo-zigbuild rustc --locked --profile dist --target "$TARGET" --bin fleetgate -- -C link-arg=-pie
      - if: runner.os != 'Linux'
        run: cargo build --locked --profile dist --target "$TARGET"
      - run: |
          cp "target/$TARGET/dist/fleetgate" .
          ./fleetgate check examples/gitops
          tar -czf "fleetgate-$VERSION-$TARGET.tar.gz" fleetgate LICENSE
      - uses: actions/upload-artifact@v6
        with:
          name: ${{ matrix.target }}
          path: fleetgate-*.tar.gz
          if-no-files-found: error

  # Each architecture is built on a machine of its own, because compiling Rust under emulation is very slow.
  image:
    needs: [names, test, binary]
    strategy:
      matrix:
        include:
          - { arch: amd64, runner: ubuntu-24.04 }
          - { arch: arm64, runner: ubuntu-24.04-arm }
    runs-on: ${{ matrix.runner }}
    permissions:
      contents: read
      packages: write
    env:
      TAG: ${{ needs.names.outputs.image }}:${{ needs.names.outputs.version }}-${{ matrix.arch }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: |
          docker build --tag "$TAG" --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" .
          docker run --rm "$TAG" --version
      - env:
          TOKEN: ${{ github.token }}
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<< "$TOKEN"
          docker push "$TAG"

  publish:
    needs: [names, image]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    env:
      GH_TOKEN: ${{ github.token }}
      IMAGE: ${{ needs.names.outputs.image }}
      VERSION: ${{ needs.names.outputs.version }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v7
        with:
          path: dist
          merge-multiple: true
      - name: Join the images under one tag
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<< "$GH_TOKEN"
          docker buildx imagetools create --tag "$IMAGE:$VERSION" "$IMAGE:$VERSION-amd64" "$IMAGE:$VERSION-arm64"
      - name: Package the chart with that image as its default
        run: |
          sed -i "s|^  repository: fleetgate$|  repository: $IMAGE|" deploy/chart/values.yaml
          helm template deploy/chart --kube-version 1.34.0 --namespace fleet-gate | grep -F "$IMAGE:$VERSION"
          helm package deploy/chart --destination dist
      - working-directory: dist
        run: |
          sha256sum fleetgate-* > SHA256SUMS
          flags=(--verify-tag --generate-notes --notes "Image: $IMAGE:$VERSION")
          [[ "$VERSION" != *-* ]] || flags+=(--prerelease)
          gh release create "$GITHUB_REF_NAME" "${flags[@]}" ./*
