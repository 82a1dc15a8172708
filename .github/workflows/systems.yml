# The README's two commands, and the checks of `make portability`, on the real systems.
# This workflow has not run yet: only actionlint has read it. See docs/platforms.md.
name: systems

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

env:
  DEEPKIT_OFFLINE: "1"

jobs:
  system:
    strategy:
      fail-fast: false
      matrix:
        os: [windows-latest, macos-latest, macos-15-intel, ubuntu-24.04-arm, ubuntu-latest]
        python: ["3.11", "3.13", "3.14"]
        exclude:
          # There is no llvmlite for it, and the checks demand machine code.
          - os: macos-15-intel
            python: "3.14"
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - run: python -m pip install --prefer-binary .
      - name: Check the installed copy, outside the checkout
        working-directory: ${{ runner.temp }}
        run: python "${{ github.workspace }}/tests/portability/checks.py"
      - run: python make.py demo
      - run: python make.py test
