name: gapguard
description: Judges a pull request's release of synthetic data, and tells the verdict in the pull request.

inputs:
  project:
    description: The project's folder, from the root of the repository.
    default: .
  task:
    description: >-
      `check` judges a pull request, and on other events runs the pipeline to fill the cache. It needs no token.
      `comment` posts the verdict. Give it a job of its own, which runs nothing of the pull request's.
    default: check
  options:
    description: More options for `gapguard check`, such as --strict.
    default: ""
  python-version:
    description: The Python to install requirements.txt into.
    default: "3.11"
  token:
    description: For `comment`. A personal token will not do, since only a bot's comment is updated.
    default: ""

runs:
  using: composite
  steps:
    - id: names
      name: Name the project
      shell: bash
      env:
        PROJECT: ${{ inputs.project }}
        TASK: ${{ inputs.task }}
      run: |
        [[ $TASK =~ ^(check|comment)$ ]] || { echo "::error::The input task must be check or comment."; exit 2; }
        name="gapguard-$(git hash-object --stdin <<< "$PROJECT" | cut -c 1-8)"
        echo "name=$name" >> "$GITHUB_OUTPUT"
        # Outside the checkout, so that a pull request cannot bring a report of its own.
        echo "report=$RUNNER_TEMP/$name" >> "$GITHUB_OUTPUT"

    - if: inputs.task == 'check'
      uses: actions/setup-python@v5
      with:
        python-version: ${{ inputs.python-version }}
        cache: pip
        cache-dependency-path: ${{ inputs.project }}/requirements.txt

    - id: restored
      if: inputs.task == 'check'
      uses: actions/cache/restore@v4
      with:
        path: |
          ${{ inputs.project }}/.dvc/cache
          ~/.cache/gapguard
          ~/.cache/huggingface/hub
        key: ${{ steps.names.outputs.name }}-
        restore-keys: ${{ steps.names.outputs.name }}-

    - name: Install
      if: inputs.task == 'check'
      shell: bash
      working-directory: ${{ inputs.project }}
      run: |
        pip install torch torchvision --index-url https://download.pytorch.org/whl/cpu
        pip install --requirement requirements.txt
        python -c 'import cv2' || { sudo apt-get update && sudo apt-get install --yes libgl1; }

    - name: Get the data
      if: inputs.task == 'check'
      shell: bash
      working-directory: ${{ inputs.project }}
      run: dvc pull --allow-missing

    - name: Judge the release
      if: inputs.task == 'check' && github.event_name == 'pull_request'
      shell: bash
      working-directory: ${{ inputs.project }}
      env:
        OPTIONS: ${{ inputs.options }}
        REPORT: ${{ steps.names.outputs.report }}
      run: |
        # The output holds file names, which the runner must not take for its commands.
        resume="$(python -c 'import secrets; print(secrets.token_hex())')"
        echo "::stop-commands::$resume"
        trap 'echo "::$resume::"' EXIT
        read -ra options <<< "$OPTIONS"
        # GitHub checks out the merge, so its first parent is the target branch as it is now.
        gapguard check --base HEAD^1 --report "$REPORT" "${options[@]}" 2>&1

    - name: Annotate
      if: ${{ !cancelled() && inputs.task == 'check' && github.event_name == 'pull_request' }}
      shell: bash
      env:
        REPORT: ${{ steps.names.outputs.report }}
      run: |
        if [[ -f $REPORT/comment.md ]]; then
          cat "$REPORT/annotations.txt"
        else
          echo "::error title=gapguard::The release was not judged. The step that failed says why."
          printf '## ❓ gapguard: no verdict\n\nThe release was not judged. The step that failed says why.\n' >> "$GITHUB_STEP_SUMMARY"
        fi

    - if: ${{ !cancelled() && inputs.task == 'check' && github.event_name == 'pull_request' }}
      uses: actions/upload-artifact@v4
      with:
        name: ${{ steps.names.outputs.name }}
        path: ${{ steps.names.outputs.report }}
        if-no-files-found: ignore
        overwrite: true

    - name: Run the pipeline
      if: inputs.task == 'check' && github.event_name != 'pull_request'
      shell: bash
      working-directory: ${{ inputs.project }}
      run: dvc repro gap_track

    # A blocked release fails the job, and its mended version needs the same baseline.
    - id: held
      name: See what the caches hold
      if: ${{ !cancelled() && inputs.task == 'check' && steps.restored.outcome == 'success' }}
      shell: bash
      working-directory: ${{ inputs.project }}
      env:
        NAME: ${{ steps.names.outputs.name }}
      run: |
        # Entries are named after their content, so their names tell whether anything is new.
        listing() { if [[ -d $1 ]]; then (cd "$1" && find . -type f | LC_ALL=C sort); fi; }
        names="$(listing .dvc/cache; listing ~/.cache/gapguard; listing ~/.cache/huggingface/hub)"
        echo "key=$NAME-$(git hash-object --stdin <<< "$names")" >> "$GITHUB_OUTPUT"

    - if: ${{ !cancelled() && steps.held.outputs.key != steps.restored.outputs.cache-matched-key }}
      uses: actions/cache/save@v4
      with:
        path: |
          ${{ inputs.project }}/.dvc/cache
          ~/.cache/gapguard
          ~/.cache/huggingface/hub
        key: ${{ steps.held.outputs.key }}

    - if: inputs.task == 'comment'
      uses: actions/download-artifact@v4
      continue-on-error: true # the comment then says that there is no verdict
      with:
        name: ${{ steps.names.outputs.name }}
        path: ${{ steps.names.outputs.report }}

    - name: Comment
      if: inputs.task == 'comment'
      shell: bash
      working-directory: ${{ runner.temp }}
      env:
        GH_TOKEN: ${{ inputs.token }}
        GH_ENTERPRISE_TOKEN: ${{ inputs.token }}
        MARK: <!-- ${{ steps.names.outputs.name }} -->
        NUMBER: ${{ github.event.pull_request.number }}
        COMMIT: ${{ github.event.pull_request.head.sha }}
        REPORT: ${{ steps.names.outputs.report }}
      run: |
        {
          echo "$MARK"
          # An earlier pass must not stand for a commit that was not judged.
          cat "$REPORT/comment.md" || printf '## ❓ gapguard: no verdict\n\nThe release was not judged.\n'
          printf '\nFor %s. [The log and the report](%s)\n' "$COMMIT" "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/actions/runs/$GITHUB_RUN_ID"
        } > body.md
        issues="$GITHUB_API_URL/repos/$GITHUB_REPOSITORY/issues"
        ours='.[] | select(.user.type == "Bot" and (.body | startswith(env.MARK))) | .id'
        ids="$(gh api --paginate "$issues/$NUMBER/comments" --jq "$ours")"
        if [[ $ids ]]; then
          gh api --silent --method PATCH "$issues/comments/${ids%%$'\n'*}" --field body=@body.md
        else
          gh api --silent "$issues/$NUMBER/comments" --field body=@body.md
        fi
