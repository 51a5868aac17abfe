# Add `include: .gitlab/gapguard.yml` to .gitlab-ci.yml. Needs a requirements.txt in the project's folder that installs
# gapguard and DVC's extra for your remote, such as dvc[s3], and the remote's credentials as CI variables.
gapguard: &gate
  image: python:3.11
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  variables:
    GIT_DEPTH: "0"
    PROJECT: "./"
    # GitLab keeps caches only inside the repository.
    GAPGUARD_CACHE_DIR: $CI_PROJECT_DIR/.cache/gapguard
    HF_HOME: $CI_PROJECT_DIR/.cache/huggingface
    PIP_CACHE_DIR: $CI_PROJECT_DIR/.cache/pip
  cache: &cache
    key: gapguard
    paths: [.cache, "./.dvc/cache"]
    when: always
  before_script:
    - test -z "$(git ls-files .cache)" # a merge request must not bring cache entries of its own
    - cd -- "$PROJECT"
    - apt-get update && apt-get install --yes libgl1
    - pip install torch torchvision --index-url https://download.pytorch.org/whl/cpu
    - pip install --requirement requirements.txt
    - dvc pull --allow-missing
  script:
    # The first is set where the pipeline runs on the merged result, which holds the target branch as it is now.
    - gapguard check --base "${CI_MERGE_REQUEST_TARGET_BRANCH_SHA:-$CI_MERGE_REQUEST_DIFF_BASE_SHA}" --report gapguard-report
  artifacts:
    when: always
    paths: ["./gapguard-report"]
    reports:
      junit: "./gapguard-report/junit.xml"

# The stages' scripts are the merge request's own code, so they run after the gate, and cannot write to its cache.
gapguard-stages:
  <<: *gate
  needs: [gapguard]
  cache:
    <<: *cache
    policy: pull
  script:
    - dvc repro gap_track
  artifacts: {}
