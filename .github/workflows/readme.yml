# Runs the README's two commands, as it gives them. The project's other checks are in .ci/run.
name: README

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  command:
    name: ${{ matrix.command }} on ${{ matrix.runner }}, Python ${{ matrix.python }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-26, windows-2025]
        python: ["3.11", "3.14"]
        command: [hello.wav, pytest] # a word that only that command holds
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: ${{ matrix.python }}
      - name: Run the command
        env:
          WORD: ${{ matrix.command }}
        run: |
          command=$(grep '^python3 -m venv' README.md | grep -F "$WORD" | tr -d '\r')
          if [[ $RUNNER_OS == Windows ]]; then
            command=${command//.venv\/bin/.venv/Scripts}
            command=${command/#python3/python}
          fi
          bash -xc "$command"
      - name: Check that it wrote the sound
        if: matrix.command == 'hello.wav'
        run: test -s hello.wav
