name: Release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read
env:
  TAG: ${{ github.ref_name }}
jobs:
  test:
    uses: ./.github/workflows/ci.yaml

  binary:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, macos-15-intel]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
      - run: rustup default 1.95
      - run: scripts/release binary
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}
          path: dist/*.tar.gz

  publish:
    needs: [test, binary]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
      id-token: write
      attestations: write
    env:
      REGISTRY: ${{ vars.RELEASE_REGISTRY }}
      DOWNLOAD_URL: ${{ github.server_url }}/${{ github.repository }}/releases/download/${{ github.ref_name }}
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - name: Package
        run: |
          export IMAGE="${REGISTRY:?set the repository variable RELEASE_REGISTRY}/${GITHUB_REPOSITORY,,}"
          echo "IMAGE=$IMAGE" >>"$GITHUB_ENV"
          scripts/release package
      - name: Push the image and the chart
        id: push
        env:
          REGISTRY_USER: ${{ vars.RELEASE_REGISTRY_USER || github.actor }}
          REGISTRY_TOKEN: ${{ secrets.RELEASE_REGISTRY_TOKEN || github.token }}
        run: |
          version=${TAG#v}
          docker login "$REGISTRY" --username "$REGISTRY_USER" --password-stdin <<<"$REGISTRY_TOKEN"
          helm registry login "$REGISTRY" --username "$REGISTRY_USER" --password-stdin <<<"$REGISTRY_TOKEN"
          skopeo copy --all --digestfile digest "oci-archive:dist/raystamp-$version-image.tar" "docker://$IMAGE:$version"
          echo "digest=$(cat digest)" >>"$GITHUB_OUTPUT"
          helm push "dist/raystamp-$version.tgz" "oci://$REGISTRY/${GITHUB_REPOSITORY_OWNER,,}/charts"
      - uses: actions/attest-build-provenance@v2
        with:
          subject-name: ${{ env.IMAGE }}
          subject-digest: ${{ steps.push.outputs.digest }}
          push-to-registry: true
      - uses: actions/attest-build-provenance@v2
        with:
          subject-checksums: dist/SHA256SUMS
      - name: Make the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$TAG" dist/* --verify-tag --generate-notes
