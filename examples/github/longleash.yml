# Label an issue `longleash`, and get a draft pull request. Copy this to .github/workflows/, and then:
#   - set the secret ANTHROPIC_API_KEY, or another provider's in its place;
#   - set the variable LONGLEASH_SOURCE to what pip should install, such as git+https://HOST/OWNER/longleash@COMMIT;
#   - in the repo's Actions settings, allow workflows to create pull requests.
name: Longleash

on:
  issues:
    types: [labeled]

permissions: {}

jobs:
  draft:
    # Only people who may triage can label, so a stranger's issue starts nothing by itself.
    if: github.event.label.name == 'longleash'
    runs-on: ubuntu-latest
    timeout-minutes: 90
    concurrency: longleash-${{ github.event.issue.number }}
    permissions:
      contents: write
      issues: read
      pull-requests: write
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
          persist-credentials: false

      - uses: actions/setup-python@v6
        with:
          python-version: "3.15"

      - name: Install Longleash
        env:
          SOURCE: ${{ vars.LONGLEASH_SOURCE }}
        run: pip install "$SOURCE"

      # The agent is given the issue's address and reads it itself, so none of its text passes through a shell.
      # The key and the token stay on the runner: the sandbox gets neither.
      - name: Work on the issue
        env:
          ISSUE_URL: ${{ github.event.issue.html_url }}
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
          GH_TOKEN: ${{ github.token }}
          GH_ENTERPRISE_TOKEN: ${{ github.token }}
        run: |
          export GH_HOST="${GITHUB_SERVER_URL#https://}"
          agent run "$ISSUE_URL" --yes --no-questions --pr --max-cost 10 --max-time 1h
