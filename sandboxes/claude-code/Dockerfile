# A sandbox with Claude Code, taken from its makers' Python package. BASE needs python3 and pip.
ARG BASE=python:3.12-bookworm
FROM ${BASE}

ARG VERSION=0.2.205
ENV PIP_BREAK_SYSTEM_PACKAGES=1 PIP_ROOT_USER_ACTION=ignore LANG=C.UTF-8
RUN python3 -m pip install --no-cache-dir --no-deps --target /opt/agent claude-agent-sdk==${VERSION} \
    && ln -s /opt/agent/claude_agent_sdk/_bundled/claude /usr/local/bin/claude \
    && claude --version
WORKDIR /workspace
