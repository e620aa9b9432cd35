#!/usr/bin/env bash
# Gets a Debian machine ready to run sandboxes. Safe to run again. Needs root or sudo only if something is missing.
#   scripts/engine.sh           a Docker engine, its base image, bubblewrap, git and the tools that the tests use
#   scripts/engine.sh --light   bubblewrap and git; the base image too if an engine answers, but never an engine
set -euo pipefail

BASE_IMAGE=$(sed -n 's/^FROM //p' "$(dirname "$0")/../agent/sandbox/default.Dockerfile")
ENGINE_LOG=/var/log/longleash-dockerd.log
source "$(dirname "$0")/packages.sh"

engine_answers() { has docker && timeout 20 docker info >/dev/null 2>&1; }

start_engine() {
    [ -z "${DOCKER_HOST:-}" ] || fail "no engine answers at DOCKER_HOST=$DOCKER_HOST. Start it, or unset the variable."
    if [ -S /var/run/docker.sock ] && [ ! -w /var/run/docker.sock ] && as_root docker info >/dev/null 2>&1; then
        fail "an engine runs, but you may not use it. Run 'sudo usermod -aG docker $(id -un)' and log in again."
    fi
    need dockerd:docker.io
    has docker || need docker:docker-cli
    # Where there is a service manager, installing the package has started the engine.
    if ! as_root docker info >/dev/null 2>&1; then
        say "starting dockerd, with no bridge and no firewall rules (log: $ENGINE_LOG)"
        as_root sh -c "setsid dockerd --bridge=none --iptables=false --ip-forward=false --ip-masq=false \
            >$ENGINE_LOG 2>&1 </dev/null &"
        as_root timeout 60 sh -c 'until docker info >/dev/null 2>&1; do sleep 0.5; done' ||
            fail "the engine did not start. See $ENGINE_LOG."
    fi
    if ! engine_answers; then
        say "letting $(id -un) use the new engine's socket"
        as_root chown "$(id -u)" /var/run/docker.sock
    fi
}

get_base_image() {
    docker image inspect "$BASE_IMAGE" >/dev/null 2>&1 && return
    say "pulling $BASE_IMAGE"
    timeout 300 docker pull -q "$BASE_IMAGE" >/dev/null 2>&1 && return
    say "it cannot be pulled, so a minimal Debian is imported under that name"
    need mmdebstrap:mmdebstrap
    local suite=${BASE_IMAGE#*:}
    archive=$(mktemp)
    trap 'rm -f "$archive"' EXIT
    as_root mmdebstrap --quiet --variant=apt --format=tar "${suite%-slim}" - >"$archive"
    docker import --change 'ENV PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin' \
        --change 'CMD ["bash"]' "$archive" "$BASE_IMAGE" >/dev/null
}

case "$*" in
    "" | --light) ;;
    *) say "usage: scripts/engine.sh [--light]"; exit 2 ;;
esac

tools=(git:git)
if [ "$(uname)" = Linux ]; then
    # A bubblewrap sandbox sees only the system's own programs, so a Python elsewhere on the PATH is no use to it.
    tools+=(bwrap:bubblewrap /usr/bin/python3:python3)
    [ "$*" = --light ] || tools+=(pgrep:procps openssl:openssl curl:curl)
fi
need "${tools[@]}"
if engine_answers; then
    get_base_image
elif [ "$*" = --light ]; then
    say "no Docker engine answers, so sandboxes will use bubblewrap"
else
    start_engine
    get_base_image
fi
