# A GitHub Actions workflow that fails unless the release passes its policy.
# It needs a runner that may read the private table, and a ledger that outlives the job.
name: Release synthetic data

on: workflow_dispatch  # every run spends budget, so none starts by itself

concurrency: release

jobs:
  release:
    runs-on: self-hosted
    environment: private-data
    env:
      DPSYNTH_LEDGER: ${{ secrets.LEDGER_URL }}  # postgresql://user:password@host/database
    steps:
      - uses: actions/checkout@v4
      - name: Install dpsynth from your own copy of its repository
        run: |
          python3 -m venv .venv
          .venv/bin/pip install "dpsynth[postgresql] @ git+${{ vars.DPSYNTH_REPOSITORY }}"
      - name: Release
        env:
          SIGNING_KEY: ${{ secrets.SIGNING_KEY }}  # the file that `dpsynth keygen` wrote
        run: |
          (umask 077; printf '%s\n' "$SIGNING_KEY" > "$RUNNER_TEMP/release.key")
          .venv/bin/dpsynth release /data/patients.parquet --dataset patients --epsilon 2 \
            --schema schema.json --policy policy.toml --key "$RUNNER_TEMP/release.key" --out release
      - uses: actions/upload-artifact@v4  # for the approvers; never upload an audit report
        with:
          name: release
          path: release
