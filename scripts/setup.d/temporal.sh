#!/usr/bin/env bash
# Temporal's command, whose development server the tests and the benchmark start on loopback.
set -euo pipefail
source "$(dirname "$0")/../packages.sh"
folder=$(cd "$(dirname "$0")/../.." && pwd)/.tools/temporal

if has temporal || [ -x "$folder/bin/temporal" ]; then exit 0; fi
for installer in micromamba mamba conda; do
    has $installer || continue
    say "installing conda-forge's temporalio-cli into .tools/temporal"
    $installer create -y -q -p "$folder" --override-channels -c conda-forge temporalio-cli >/dev/null
    exit 0
done
fail "put Temporal's CLI, \`temporal\`, on your PATH, or install micromamba, and run this again"
