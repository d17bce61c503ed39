"""What belongs to the machine rather than to a task: ORCHESTRATE_* variables, and `.env`."""

import os
import re
from pathlib import Path
from typing import Literal

from dotenv import dotenv_values
from pydantic import Field, ValidationError, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from orchestrator.errors import InputError

# Shorter values are placeholders such as EMPTY, and redacting those would mangle ordinary text.
_SHORTEST_SECRET = 12

WebhookFormat = Literal["json", "discord", "ntfy"]


class Settings(BaseSettings):
    """The ORCHESTRATE_* variables, from the environment or `.env`."""

    model_config = SettingsConfigDict(
        env_prefix="ORCHESTRATE_",
        env_file=".env",
        env_file_encoding="utf-8-sig",
        env_ignore_empty=True,
        extra="ignore",
    )

    runs_dir: Path = Path("runs")
    sandbox: Literal["docker", "bubblewrap", "host", "kubernetes"] = "docker"
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    webhook: str | None = Field(None, repr=False)
    webhook_format: WebhookFormat | None = None  # None: by the URL

    @field_validator("sandbox", "log_level", "webhook_format", mode="before")
    @classmethod
    def _any_case(cls, value: str | None) -> str | None:
        return value and value.lower()

    @field_validator("runs_dir")
    @classmethod
    def _absolute(cls, path: Path) -> Path:
        return Path(os.path.expanduser(path)).absolute()

    @field_validator("webhook")
    @classmethod
    def _is_url(cls, url: str | None) -> str | None:
        if url and not re.fullmatch(r"https?://[^\s/]\S*", url.strip()):
            # Not a ValueError, whose report would repeat the secret.
            raise InputError("ORCHESTRATE_WEBHOOK is not a URL. Write one that starts https://.")
        return url and url.strip()


def load_settings(runs_dir: str | Path | None = None) -> Settings:
    try:
        return Settings(runs_dir=Path(runs_dir)) if runs_dir else Settings()
    except UnicodeDecodeError:
        raise InputError(".env is not UTF-8 text. Save it as UTF-8.") from None
    except ValidationError as error:
        problem = error.errors()[0]
        variable = f"ORCHESTRATE_{problem['loc'][0]}".upper()
        raise InputError(f"{variable} is {problem['input']!r}. {problem['msg']}.") from None


def environment() -> dict[str, str]:
    """The process's variables over those of `.env`, without the empty ones."""
    return dotenv() | {name: value for name, value in os.environ.items() if value}


def dotenv() -> dict[str, str]:
    values = dotenv_values(".env", encoding="utf-8-sig")
    return {name: value for name, value in values.items() if value}


def secrets(*also: str | None) -> list[str]:
    """The values that must never be written down; `also` names further variables that hold one."""
    found = {
        value.strip()
        for name, value in environment().items()
        if name in also or re.search(r"_(API_KEY|AUTH_TOKEN|WEBHOOK)$", name)
    }
    return sorted((v for v in found if len(v) >= _SHORTEST_SECRET), key=len, reverse=True)
