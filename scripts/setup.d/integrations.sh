#!/usr/bin/env bash
# The other tools that the integrations are tested with. Harbor is large, so it gets its own environment.
set -euo pipefail
source "$(dirname "$0")/../packages.sh"
cd "$(dirname "$0")/../.."

need gh:gh openssl:openssl shellcheck:shellcheck zsh:zsh fish:fish

has actionlint || from_conda_forge actionlint actionlint actionlint
docker compose version >/dev/null 2>&1 || from_conda_forge compose docker-compose docker-compose

if [ ! .tools/harbor/.installed -nt .venv/pyvenv.cfg ]; then
    say "installing Harbor and swebench into .tools/harbor"
    .venv/bin/uv venv --quiet --clear --python .venv/bin/python .tools/harbor
    .venv/bin/uv pip install --quiet --compile-bytecode --python .tools/harbor harbor==0.26.0 swebench==5.0.2
    .venv/bin/uv pip install --quiet --python .tools/harbor --no-deps --editable .
    touch .tools/harbor/.installed
fi
