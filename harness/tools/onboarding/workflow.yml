# It verifies a pull request's receipt against the signers on the base branch.
name: harness

# Nothing from the pull request is checked out or run.
on:
%events
    branches: [%target]
    types: [opened, synchronize, reopened, edited]

permissions:
  contents: read

jobs:
  %job:
    if: github.event_name != 'merge_group'  # Skipped, and so passed: each pull request in a queue has been verified.
    runs-on: ubuntu-latest
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@v4
        with:
          ref: ${{ github.event.pull_request.base.ref }}
          fetch-depth: 0
      - name: Install harness
        env:
          SOURCE: %source
        run: |
          : "${SOURCE:?Set the repository variable HARNESS_SOURCE to what pip should install. A fork is not given it: use init --ci-source}"
          python3 -m venv "$RUNNER_TEMP/harness"
          "$RUNNER_TEMP/harness/bin/pip" install --quiet "$SOURCE"
          echo "$RUNNER_TEMP/harness/bin" >> "$GITHUB_PATH"
      - name: Verify the receipt
        env:
          NUMBER: ${{ github.event.pull_request.number }}
          BRANCH: ${{ github.event.pull_request.head.ref }}
          COMMIT: ${{ github.event.pull_request.head.sha }}
        run: |
          git fetch --quiet origin "refs/pull/$NUMBER/head"
          case "$BRANCH" in
            harness/*) harness verify --strict "HEAD..$COMMIT" ;;
            # A person's own pull request claims no receipt, and passes.
            *) harness verify --strict --allow-none "HEAD..$COMMIT" ;;
          esac
