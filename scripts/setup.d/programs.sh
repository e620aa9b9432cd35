#!/usr/bin/env bash
# The programs that the tests drive on this machine.
set -euo pipefail
source "$(dirname "$0")/../packages.sh"

need chromium:chromium curl:curl openssl:openssl
