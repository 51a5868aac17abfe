# Needs a requirements.txt that installs gapguard and DVC's extra for your remote, such as dvc[s3],
# and the remote's credentials under `env`. Set the MLFLOW_TRACKING_URI secret to keep the runs.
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
          path: &caches |
            .dvc/cache
            ~/.cache/gapguard
            ~/.cache/huggingface
          key: &cache-key gapguard-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: gapguard-
      - name: Install
        run: |
          pip install torch torchvision --index-url https://download.pytorch.org/whl/cpu
          pip install --requirement requirements.txt
      - name: Run the core stages
        id: stages
        run: |
          dvc pull --allow-missing
          dvc repro gap_track
      - name: Judge the release
        # Also after a broken contract has stopped the stages, since the report explains it.
        if: ${{ !cancelled() && github.event_name == 'pull_request' && steps.stages.outcome != 'skipped' }}
        env:
          BASE: ${{ github.event.pull_request.base.sha }}
        run: gapguard check --base "$BASE" --report gapguard-report
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() && github.event_name == 'pull_request' }}
        with:
          name: gapguard-report
          path: gapguard-report
      - uses: actions/cache/save@v4
        # A blocked release fails the job, and its mended version needs the same baseline.
        if: ${{ !cancelled() }}
        with:
          path: *caches
          key: *cache-key
