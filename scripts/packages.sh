# Sourced by the set-up scripts.
PATH=$PATH:/usr/sbin:/sbin

say() { echo "${0##*/}: $*" >&2; }
fail() { say "$*"; exit 1; }
has() { command -v "$1" >/dev/null; }

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"
    elif has sudo; then sudo --preserve-env=http_proxy,https_proxy,no_proxy "$@"
    else fail "this needs root or sudo: $*"
    fi
}

# Each argument is COMMAND:PACKAGE. Installs the packages whose command is missing.
need() {
    local pair missing=()
    for pair in "$@"; do has "${pair%%:*}" || missing+=("${pair#*:}"); done
    [ ${#missing[@]} -gt 0 ] || return 0
    has apt-get || fail "install these with your package manager, then run this again: ${missing[*]}"
    say "installing ${missing[*]}"
    as_root apt-get update -qq
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# Installs a conda-forge package into .tools/FOLDER, unless the program is there. Run it from the repo's root.
from_conda_forge() { # folder, program, package
    [ ! -x ".tools/$1/bin/$2" ] || return 0
    say "installing conda-forge's $3 into .tools/$1"
    .venv/bin/python scripts/conda_forge.py "$3" "$PWD/.tools/$1"
}
