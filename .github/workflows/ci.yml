name: Checks and site

on:
  push:
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-latest
    # .ci/run installs Debian's packages. On Ubuntu, chromium is a snap.
    container:
      image: python:3.12-bookworm
      # Without these bubblewrap cannot start, and the sandbox's tests would skip.
      options: >-
        --security-opt seccomp=unconfined --security-opt apparmor=unconfined
        --security-opt systempaths=unconfined
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - run: .ci/run

  site:
    needs: checks
    if: github.event_name != 'pull_request' && github.ref_name == github.event.repository.default_branch
    runs-on: ubuntu-latest
    timeout-minutes: 30
    permissions:
      contents: read
      pages: read
    steps:
      - uses: actions/checkout@v4
      - id: pages
        uses: actions/configure-pages@v5
      - run: make site
        env:
          ACADEMY_REPOSITORY: ${{ github.server_url }}/${{ github.repository }}
          ACADEMY_BRANCH: ${{ github.ref_name }}
          ACADEMY_SITE_URL: ${{ steps.pages.outputs.base_url }}/
      - uses: actions/upload-pages-artifact@v3
        with:
          path: build/site

  publish:
    needs: site
    runs-on: ubuntu-latest
    concurrency: pages
    permissions:
      id-token: write
      pages: write
    environment:
      name: github-pages
      url: ${{ steps.deployment.outputs.page_url }}
    steps:
      - id: deployment
        uses: actions/deploy-pages@v4
