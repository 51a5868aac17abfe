# Add `include: .gitlab/gapguard.yml` to .gitlab-ci.yml. Needs a requirements.txt in the project's folder that installs
# gapguard and DVC's extra for your remote, such as dvc[s3], and the remote's credentials as CI variables.
# For the note, add the variable GAPGUARD_TOKEN: a project access token with the scope `api`. Limit it to the
# environment `verdict`, so that the jobs which run the merge request's code do not get it.

# One pipeline for a push, and not a second one for its branch. A `workflow` of your own takes its place.
workflow:
  rules:
    - if: $CI_PIPELINE_SOURCE == "push" && $CI_COMMIT_BRANCH && $CI_OPEN_MERGE_REQUESTS
      when: never
    - when: always

gapguard: &gate
  stage: test # if you list your own stages, this must be one of them
  image: python:3.11
  interruptible: true # so that an older verdict does not overwrite a newer one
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
    - git rm -rq --ignore-unmatch -- ":(literal)$PROJECT/gapguard-report" # a merge request must not bring a report
    - test -z "$(git ls-files .cache)" # nor cache entries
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

# The only job with the token. It checks nothing out.
gapguard-note:
  stage: test
  image: alpine:3.22
  interruptible: true
  needs: [gapguard]
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
      when: always
  inherit:
    default: false
  environment:
    name: verdict
    action: access
  variables:
    GIT_STRATEGY: empty
    GLAB_CHECK_UPDATE: "false"
    GLAB_SEND_TELEMETRY: "false"
    PROJECT: "./"
  before_script:
    - apk add --no-cache glab jq
  script:
    - |
      if [ -z "$GAPGUARD_TOKEN" ]; then echo "Without GAPGUARD_TOKEN, as in a fork, there is no note."; exit 0; fi
      export GITLAB_TOKEN="$GAPGUARD_TOKEN" GITLAB_HOST="$CI_SERVER_URL" MARK="<!-- $CI_JOB_NAME -->"
      comment="$PWD/$PROJECT/gapguard-report/comment.md"
      {
        echo "$MARK"
        # The gate's job ran the merge request's code: follow no link, and let no line be a quick action.
        if [ -f "$comment" ] && [ ! -L "$comment" ]; then
          sed 's|^/|\\/|' "$comment"
        else # an earlier pass must not stand for a commit that was not judged
          printf '## ❓ gapguard: no verdict\n\nThe release was not judged.\n'
        fi
        printf '\nFor %s. [The log and the report](%s)\n' "$CI_COMMIT_SHA" "$CI_PIPELINE_URL"
      } > body.md
      notes="$CI_API_V4_URL/projects/$CI_MERGE_REQUEST_PROJECT_ID/merge_requests/$CI_MERGE_REQUEST_IID/notes"
      glab api "$CI_API_V4_URL/user" > user.json
      glab api --paginate "$notes" > notes.json
      ours='[.[][] | select(.author.id == $user[0].id and (.body | startswith(env.MARK)))][0].id // empty'
      id="$(jq --slurp --slurpfile user user.json "$ours" notes.json)"
      if [ "$id" ]; then
        glab api --silent --method PUT "$notes/$id" --field body=@body.md
      else
        glab api --silent --method POST "$notes" --field body=@body.md
      fi
