# Copy to .github/workflows/ in a repository that holds a webpack-lora.toml and its adapters. Put webpack-lora's own
# repository and a revision in place of OWNER/webpack-lora@main. In your repository's settings:
#   Pages: set the source to GitHub Actions.
#   Actions secrets: set HF_TOKEN if the base or an adapter is gated or private.
name: Pages

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

env:
  HF_TOKEN: ${{ secrets.HF_TOKEN }}

jobs:
  check:
    if: github.event_name == 'pull_request'
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
        with:
          lfs: true
      - uses: OWNER/webpack-lora@main
        with:
          deploy: false

  publish:
    if: github.event_name != 'pull_request'
    runs-on: ubuntu-latest
    concurrency: pages
    permissions:
      contents: read
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.site.outputs.url }}
    steps:
      - uses: actions/checkout@v5
        with:
          lfs: true
      # For klein, set base_url in webpack-lora.toml, and give both jobs `quick: true`.
      - id: site
        uses: OWNER/webpack-lora@main
