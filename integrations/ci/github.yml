# A GitHub Actions workflow that runs one task and uploads its patch. Copy it to .github/workflows/, and
# make-patch to .github/. It needs the secret ANTHROPIC_API_KEY, and the variable BACKSTAY_TARBALL with
# the address at which you keep the tarball of `make dist`.
name: Backstay

on:
  workflow_dispatch:
    inputs:
      task:
        description: What to do
        required: true

# The result is a patch for somebody to read, so the job can push nothing.
permissions:
  contents: read

jobs:
  patch:
    # GitHub discards this virtual machine after the job. On a runner that lasts, leave out --profile.
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false

      - name: Install Backstay
        shell: bash
        env:
          TARBALL: ${{ vars.BACKSTAY_TARBALL }}
        run: curl -fsSL "$TARBALL" | sudo tar -xz --strip-components 1 -C /usr/local

      - name: Run the task, for at most 2 dollars and 60 steps
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
          TASK: ${{ inputs.task }}
        run: exec .github/make-patch "$RUNNER_TEMP/result" 2 60 "$TASK" --profile disposable

      - name: Upload the patch and the events
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: result
          path: ${{ runner.temp }}/result
