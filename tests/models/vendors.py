"""Each vendor as a user names it, with the variables that lead to a fake of it instead."""

from dataclasses import dataclass, field
from typing import Any

import pytest

from tests.fakes import KEY, Provider, clouds
from tests.fakes.chat_vendors import GeminiChat, MistralChat, OpenRouterChat, SnowflakeChat
from tests.fakes.openai_format import OpenAIFormat


@dataclass(frozen=True)
class FakedVendor:
    model: dict[str, Any]
    url_variable: str
    variables: dict[str, str] = field(default_factory=dict)
    chat: type[OpenAIFormat] = OpenAIFormat
    url_path: str = "/v1"

    def point_at(self, provider: Provider, monkeypatch: pytest.MonkeyPatch) -> dict[str, Any]:
        """Set its variables, and return the task's `model`."""
        for name in provider.env:
            monkeypatch.delenv(name, raising=False)
        for name, value in self.variables.items():
            monkeypatch.setenv(name, value)
        monkeypatch.setenv(self.url_variable, provider.url + self.url_path)
        return self.model


def _usual(name: str, prefix: str, chat: type[OpenAIFormat] = OpenAIFormat, **keys: Any):
    return FakedVendor(
        {"name": name} | keys, f"{prefix}_BASE_URL", {f"{prefix}_API_KEY": KEY}, chat
    )


VENDORS = {
    "anthropic": _usual("claude-sonnet-5-6", "ANTHROPIC"),
    "openai": _usual("gpt-6-astra", "OPENAI", api="responses"),
    "openai-chat": _usual("gpt-5.4", "OPENAI"),
    "gemini": _usual("gemini-3.6-flash", "GEMINI", GeminiChat),
    "deepseek": _usual("deepseek-flash", "DEEPSEEK"),
    "glm": _usual("glm-4.7", "ZAI"),
    "qwen": _usual("qwen-plus", "DASHSCOPE"),
    "mistral": _usual("magistral-medium-latest", "MISTRAL", MistralChat),
    "openrouter": _usual("openrouter/anthropic/claude-sonnet-4.6", "OPENROUTER", OpenRouterChat),
    "snowflake": _usual("claude-sonnet-4-6", "OPENAI", SnowflakeChat, api="openai"),
    "bedrock": FakedVendor(
        {"name": "eu.anthropic.claude-sonnet-5-6", "api": "bedrock"},
        "ANTHROPIC_BEDROCK_BASE_URL",
        {
            "AWS_REGION": clouds.REGION,
            "AWS_ACCESS_KEY_ID": clouds.AWS_KEY_ID,
            "AWS_SECRET_ACCESS_KEY": clouds.AWS_SECRET,
        },
        url_path="",
    ),
    "vertex": FakedVendor(
        {"name": "claude-sonnet-5-6@20261221", "api": "vertex", "api_key_env": "VERTEX_TOKEN"},
        "ANTHROPIC_VERTEX_BASE_URL",
        {
            "CLOUD_ML_REGION": "global",
            "ANTHROPIC_VERTEX_PROJECT_ID": clouds.PROJECT,
            "VERTEX_TOKEN": KEY,
        },
    ),
}
