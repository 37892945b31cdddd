# Copy to .github/workflows/ in a repository that holds a webpack-lora.toml and its adapters. In its settings:
#   Pages: set the source to GitHub Actions.
#   Actions variables: set WEBPACK_LORA to the URL of a webpack-lora wheel, or to git+https://...@REVISION.
#   Actions secrets: set HF_TOKEN if the base or an adapter is gated or private.
name: Pages

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-latest
    env:
      HF_TOKEN: ${{ secrets.HF_TOKEN }}
    steps:
      - uses: actions/checkout@v5
        with:
          lfs: true
      - uses: astral-sh/setup-uv@v7
        with:
          python-version: "3.12"
          activate-environment: true
      - name: Install
        env:
          WEBPACK_LORA: ${{ vars.WEBPACK_LORA }}
        run: uv pip install --torch-backend cpu "webpack-lora[reference] @ ${WEBPACK_LORA:?Set this repository variable}"
      - run: webpack-lora build --host github-pages
      # For klein, set base_url in webpack-lora.toml, and add --quick here.
      - run: webpack-lora verify --report reports/verify.html --junit reports/verify.xml
      - uses: actions/upload-artifact@v5
        if: ${{ !cancelled() }}
        with:
          name: reports
          path: reports
      - uses: actions/upload-pages-artifact@v4
        with:
          path: _site

  deploy:
    if: github.ref == 'refs/heads/main'
    needs: build
    runs-on: ubuntu-latest
    concurrency: pages
    permissions:
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.deployment.outputs.page_url }}
    steps:
      - id: deployment
        uses: actions/deploy-pages@v4
