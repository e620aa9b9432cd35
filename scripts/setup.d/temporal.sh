#!/usr/bin/env bash
# Temporal's command, whose development server the tests and the benchmark start on loopback.
set -euo pipefail
source "$(dirname "$0")/../packages.sh"
cd "$(dirname "$0")/../.."

has temporal || from_conda_forge temporal temporal temporalio-cli
