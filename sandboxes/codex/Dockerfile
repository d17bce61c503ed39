# A sandbox with Codex, taken from its makers' Python package. BASE needs python3 and pip.
ARG BASE=python:3.12-bookworm
FROM ${BASE}

ARG VERSION=0.169.0
ENV PIP_BREAK_SYSTEM_PACKAGES=1 PIP_ROOT_USER_ACTION=ignore LANG=C.UTF-8
RUN python3 -m pip install --no-cache-dir --no-deps --target /opt/agent openai-codex-cli-bin==${VERSION} \
    && ln -s /opt/agent/codex_cli_bin/bin/codex /usr/local/bin/codex \
    && codex --version
WORKDIR /workspace
