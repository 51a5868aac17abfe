# Add `include: .gitlab/gapguard.yml` to .gitlab-ci.yml. Needs a requirements.txt that installs gapguard
# and DVC's extra for your remote, such as dvc[s3], and the remote's credentials as CI variables.
gapguard:
  image: python:3.11
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  variables:
    GIT_DEPTH: "0"
    # GitLab keeps caches only inside the project.
    GAPGUARD_CACHE_DIR: $CI_PROJECT_DIR/.cache/gapguard
    HF_HOME: $CI_PROJECT_DIR/.cache/huggingface
    PIP_CACHE_DIR: $CI_PROJECT_DIR/.cache/pip
  cache:
    key: gapguard
    paths: [.cache, .dvc/cache]
    when: always
  script:
    - test -z "$(git ls-files .cache)" # a merge request must not bring cache entries of its own
    - apt-get update && apt-get install --yes libgl1
    - pip install torch torchvision --index-url https://download.pytorch.org/whl/cpu
    - pip install --requirement requirements.txt
    - dvc pull --allow-missing
    # The gate also runs after a broken contract has stopped the stages, since the report explains it.
    - dvc repro gap_track || stages_failed=1
    - gapguard check --base "$CI_MERGE_REQUEST_DIFF_BASE_SHA" --report gapguard-report
    - test -z "$stages_failed"
  artifacts:
    when: always
    paths: [gapguard-report]
    reports:
      junit: gapguard-report/junit.xml
