"""Inspect AI's tool loop, with its local sandbox: no container."""

from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.solver import generate, use_tools
from inspect_ai.tool import bash

task = Task([Sample("Count.")], solver=[use_tools(bash()), generate()], sandbox="local")
eval(task, model="anthropic/claude-sonnet-4-6", display="none", log_dir="logs")
