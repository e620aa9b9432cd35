#!/usr/bin/env bash
# Makes .venv, with Longleash and its development tools at the versions in constraints.txt.
set -euo pipefail
source "$(dirname "$0")/packages.sh"
cd "$(dirname "$0")/.."

version=$(<.python-version)
suits() { "$1" -c "import ensurepip, sys; sys.exit(sys.version_info < (${version/./, }))" 2>/dev/null; }

if ! suits .venv/bin/python; then
    python=${PYTHON:-python$version}
    suits "$python" || python=python3
    suits "$python" || fail "Python $version or later is needed, with venv. Put it on the PATH, or set PYTHON to it."
    "$python" -m venv --clear .venv
fi
say "installing Longleash and its Python dependencies into .venv"
.venv/bin/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
