name: webpack-lora
description: Builds a LoRA's site, proves it against diffusers or transformers, and publishes it with GitHub Pages.

inputs:
  adapter:
    description: A folder, a file or owner/repo on Hugging Face. Without it, webpack-lora.toml is read.
  config:
    description: The path of a webpack-lora.toml.
  base:
    description: The base model, for an adapter that does not name it.
  cases:
    description: A file of cases for verify, with what to expect of each.
  quick:
    description: Whether to give verify --quick, as a model of several gigabytes needs.
    default: "false"
  deploy:
    description: Whether to publish the site. The job then needs to write pages and id-token.
    default: "true"

outputs:
  url:
    description: Where the site was published.
    value: ${{ steps.deployment.outputs.page_url }}

runs:
  using: composite
  steps:
    - uses: astral-sh/setup-uv@v7
    - name: Install webpack-lora
      shell: bash
      # In an environment of its own, so that the job's Python is left as it is.
      run: |
        uv venv --seed --python 3.12 "$RUNNER_TEMP/webpack-lora"
        uv pip install --python "$RUNNER_TEMP/webpack-lora" --torch-backend cpu "${GITHUB_ACTION_PATH}[reference]"
    - id: pages
      if: inputs.deploy == 'true'
      uses: actions/configure-pages@v6
    - name: Build
      shell: bash
      env:
        ADAPTER: ${{ inputs.adapter }}
        BASE: ${{ inputs.base }}
        CONFIG: ${{ inputs.config }}
        URL: ${{ steps.pages.outputs.base_url }}
      run: |
        "$RUNNER_TEMP/webpack-lora/bin/webpack-lora" build --host github-pages --out _site \
          ${BASE:+"--base=$BASE"} ${CONFIG:+"--config=$CONFIG"} ${URL:+"--url=$URL"} ${ADAPTER:+-- "$ADAPTER"}
    - name: Verify
      shell: bash
      env:
        CASES: ${{ inputs.cases }}
        QUICK: ${{ inputs.quick == 'true' && 'yes' || '' }}
      run: |
        "$RUNNER_TEMP/webpack-lora/bin/webpack-lora" verify _site ${CASES:+"--cases=$CASES"} ${QUICK:+--quick} \
          --summary "$GITHUB_STEP_SUMMARY" --report "$RUNNER_TEMP/reports/verify.html" --junit "$RUNNER_TEMP/reports/verify.xml"
    - if: ${{ !cancelled() }}
      uses: actions/upload-artifact@v7
      with:
        name: webpack-lora-reports-${{ github.job }}-${{ strategy.job-index }}
        path: ${{ runner.temp }}/reports
        if-no-files-found: ignore
    - if: inputs.deploy == 'true'
      uses: actions/upload-pages-artifact@v5
      with:
        path: _site
    - id: deployment
      if: inputs.deploy == 'true'
      uses: actions/deploy-pages@v5
