# The default sandbox: Python, git and the usual small tools.
# Where no registry can be reached, make-base.sh makes a BASE from Debian's packages.
ARG BASE=python:3.12-bookworm
FROM ${BASE}

# The container is the agent's own, so it may install into the system's Python.
ENV PIP_BREAK_SYSTEM_PACKAGES=1 PIP_ROOT_USER_ACTION=ignore LANG=C.UTF-8
RUN command -v python3 && command -v git && command -v ps \
    && { command -v python || ln -s "$(command -v python3)" /usr/local/bin/python; }
WORKDIR /workspace
