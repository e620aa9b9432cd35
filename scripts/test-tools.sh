#!/usr/bin/env bash
# Installs the programs that the tests drive, beyond the engine, and builds the default image before they start.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/packages.sh

need chromium:chromium curl:curl openssl:openssl
