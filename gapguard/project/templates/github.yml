# Needs a requirements.txt in the project's folder that installs gapguard and DVC's extra for your remote, such as
# dvc[s3], and the remote's credentials under `env`. Set the MLFLOW_TRACKING_URI secret to keep the runs.
name: gapguard

on:
  pull_request:
  push:
    branches: [main] # fills the caches that pull requests start from

permissions:
  contents: read

jobs:
  gate:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    defaults:
      run:
        working-directory: "./"
    env:
      MLFLOW_TRACKING_URI: ${{ secrets.MLFLOW_TRACKING_URI }}
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
          cache: pip
      - uses: actions/cache/restore@v4
        with:
          path: "./.dvc/cache\n~/.cache/gapguard\n~/.cache/huggingface"
          key: gapguard-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: gapguard-
      - name: Install
        run: |
          pip install torch torchvision --index-url https://download.pytorch.org/whl/cpu
          pip install --requirement requirements.txt
      - name: Get the data
        run: dvc pull --allow-missing
      # Before the stages, whose scripts are the pull request's own code.
      - name: Judge the release
        if: ${{ github.event_name == 'pull_request' }}
        # GitHub checks out the merge, so its first parent is the target branch as it is now.
        run: gapguard check --base HEAD^1 --report gapguard-report
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() && github.event_name == 'pull_request' }}
        with:
          name: gapguard-report
          path: "./gapguard-report"
      - uses: actions/cache/save@v4
        # A blocked release fails the job, and its mended version needs the same baseline.
        if: ${{ !cancelled() && github.event_name == 'pull_request' }}
        with: &saved
          path: "./.dvc/cache\n~/.cache/gapguard\n~/.cache/huggingface"
          key: gapguard-${{ github.run_id }}-${{ github.run_attempt }}
      - name: Run the core stages
        run: dvc repro gap_track
      - uses: actions/cache/save@v4
        if: ${{ github.event_name == 'push' }}
        with: *saved
