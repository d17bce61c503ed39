# A sandbox with Pi. BASE needs python3, and Node 22.19 or later: on Node 20 Pi crashes.
ARG BASE=node:24-bookworm
FROM ${BASE}

ARG VERSION=1.10.0
ENV PIP_BREAK_SYSTEM_PACKAGES=1 PIP_ROOT_USER_ACTION=ignore LANG=C.UTF-8
RUN apt-get update \
    && apt-get install -y --no-install-recommends python3-pip python-is-python3 procps ripgrep \
    && rm -rf /var/lib/apt/lists/*
RUN npm install --global @earendil-works/pi-coding-agent@${VERSION} && pi --version
WORKDIR /workspace
