FROM debian:bookworm-slim
RUN apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
    build-essential ca-certificates curl git jq nodejs npm patch pkg-config procps python-is-python3 \
    python3 python3-dev python3-pip python3-pytest python3-venv ripgrep unzip xz-utils \
 && rm -rf /var/lib/apt/lists/*
# The sandbox is thrown away, so there is no system Python to protect from pip.
ENV PIP_BREAK_SYSTEM_PACKAGES=1 PIP_ROOT_USER_ACTION=ignore
