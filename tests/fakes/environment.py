"""Keeps a developer's own keys and cloud logins out of a test."""

import os
from pathlib import Path

import pytest

_PREFIXES = (
    *("ANTHROPIC_", "OPENAI_", "AWS_", "GOOGLE_", "CLOUD_ML_", "GEMINI_", "DEEPSEEK_", "ZAI_"),
    *("DASHSCOPE_", "MISTRAL_", "OPENROUTER_"),
)
_LOGIN_FILES = (
    *("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"),
    "GOOGLE_APPLICATION_CREDENTIALS",
)


def forget_real_providers(monkeypatch: pytest.MonkeyPatch, empty_folder: Path) -> None:
    for name in list(os.environ):
        if name.startswith(_PREFIXES):
            monkeypatch.delenv(name)
    # Or the clouds' libraries would read the machine's files, and ask its metadata service.
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("NO_GCE_CHECK", "true")
    for name in _LOGIN_FILES:
        monkeypatch.setenv(name, str(empty_folder / "absent"))
