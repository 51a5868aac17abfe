# Needs a requirements.txt in the project's folder that installs gapguard and DVC's extra for your remote, such as
# dvc[s3], and the remote's credentials under `env`. Set the MLFLOW_TRACKING_URI secret to keep the runs.
name: gapguard

on:
  pull_request:
  push:
    branches: [main] # fills the caches that pull requests start from

concurrency: # so that an older verdict cannot overwrite a newer one
  group: ${{ github.workflow }}-${{ github.event.pull_request.number || github.sha }}
  cancel-in-progress: true

permissions:
  contents: read

jobs:
  gate:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    env:
      MLFLOW_TRACKING_URI: ${{ secrets.MLFLOW_TRACKING_URI }}
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: ./.github/actions/gapguard
        with:
          project: "./"
      # The stages' scripts are the pull request's own code, so they run after the verdict and the saving of the cache.
      - name: Run the pipeline
        if: github.event_name == 'pull_request'
        working-directory: "./"
        run: dvc repro gap_track

  # The only job that may write. A fork's pull request gets no such token, and has the gate's summary and status.
  comment:
    needs: gate
    if: ${{ !cancelled() && github.event.pull_request.head.repo.full_name == github.repository }}
    runs-on: ubuntu-latest
    timeout-minutes: 5
    permissions:
      contents: read
      pull-requests: write
    steps:
      - uses: actions/checkout@v4
        with:
          ref: ${{ github.base_ref }} # the target branch's action, and nothing of the pull request's
          sparse-checkout: .github/actions
          persist-credentials: false
      - uses: ./.github/actions/gapguard
        if: hashFiles('.github/actions/gapguard/action.yml') != ''
        with:
          project: "./"
          task: comment
          token: ${{ github.token }}
