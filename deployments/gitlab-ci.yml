# Add to .gitlab-ci.yml. In the project's CI/CD settings, set the variables NIGHTGATE_SOURCE (what pip installs, such as
# git+https://example.com/nightgate.git@main), PREFECT_API_URL and, masked, PREFECT_API_AUTH_STRING.
release-gate:
  # Add `needs:` with the job that deploys this commit, so that the system answers as the version named below.
  image: python:3.12
  timeout: 40m
  variables:
    GIT_STRATEGY: none
  script:
    - pip install "$NIGHTGATE_SOURCE"
    - nightgate trigger order-intake --system-version "$CI_COMMIT_SHA" --timeout 1800 --junit nightgate.xml
  artifacts:
    when: always
    reports:
      junit: nightgate.xml
