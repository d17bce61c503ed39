"""Claude on Amazon Bedrock and Google Vertex AI. The anthropic SDK signs each request.

The SDK can also address a request, but it copies and encodes the whole history to do so.
"""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping
from importlib import import_module
from typing import Any
from urllib.parse import quote

from orchestrator.errors import InputError
from orchestrator.models.wire import Json
from orchestrator.settings import environment

MESSAGES_VERSION = "2026-10-21"
FIRST_MESSAGES_VERSION = "2023-06-01"
_REGIONAL_PREMIUM = 1.1


class Cloud(ABC):
    """One cloud's address, credentials and form of a Messages request. Making one reads nothing."""

    extra: str  # of this package, which installs `library`
    library: str
    region_variables: tuple[str, ...]
    variables: tuple[str, ...]  # the others that it reads
    first_version: str  # its name for FIRST_MESSAGES_VERSION
    login_advice: str

    @property
    def region(self) -> str:
        """Raises InputError."""
        values = environment()
        region = next((values[name] for name in self.region_variables if name in values), "")
        if not region.strip().replace("-", "").isalnum():
            raise InputError(
                f"api: {self.extra} needs the name of a region. Set {self.region_variables[0]}, "
                "in the environment or in .env."
            )
        return region.strip()

    def check_installed(self) -> None:
        try:
            import_module(self.library)
        except ImportError:
            raise InputError(
                f"api: {self.extra} needs a library that is not installed. "
                f"Run: pip install 'memento-orchestrator[{self.extra}]'"
            ) from None

    def address(self, body: Json, headers: Mapping[str, str]) -> tuple[str, dict[str, str]]:
        """Edit a Messages request into this cloud's form. Returns its path and its headers."""
        version = headers.get("anthropic-version", MESSAGES_VERSION)
        is_first = version == FIRST_MESSAGES_VERSION
        body["anthropic_version"] = self.first_version if is_first else version
        return self._address(body, body.pop("model"), headers.get("anthropic-beta", ""))

    def premium(self, model: str) -> float:
        """Its price as a multiple of Anthropic's."""
        return 1 if self._is_global(model) else _REGIONAL_PREMIUM

    @abstractmethod
    def base_url(self) -> str: ...

    @abstractmethod
    def client(self, key: str | None, **options: Any) -> Any:
        """The SDK's client. Without `key`, it finds credentials or raises InputError."""

    @property
    @abstractmethod
    def login_errors(self) -> tuple[type[Exception], ...]:
        """What signing raises when the credentials are no good."""

    @property
    @abstractmethod
    def passing_errors(self) -> tuple[type[Exception], ...]:
        """What its library raises for trouble that is worth waiting out."""

    @abstractmethod
    def _address(self, body: Json, model: str, betas: str) -> tuple[str, dict[str, str]]: ...

    @abstractmethod
    def _is_global(self, model: str) -> bool: ...

    def _no_login(self, why: object) -> InputError:
        return InputError(f"api: {self.extra} has no credentials ({why}). {self.login_advice}")


class Bedrock(Cloud):
    """Amazon Bedrock's InvokeModel."""

    extra = "bedrock"
    library = "boto3"
    region_variables = ("AWS_REGION", "AWS_DEFAULT_REGION")
    variables = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_PROFILE")
    first_version = "bedrock-2023-05-31"
    login_advice = (
        "Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, AWS_PROFILE or AWS_BEARER_TOKEN_BEDROCK "
        "to credentials that may invoke the model."
    )

    def base_url(self) -> str:
        return f"https://bedrock-runtime.{self.region}.amazonaws.com"

    def client(self, key: str | None, **options: Any) -> Any:
        from anthropic import AsyncAnthropicBedrock

        if key is None:  # the SDK does not read .env
            id, secret, token, profile = map(environment().get, self.variables)
            options |= {"aws_access_key": id, "aws_secret_key": secret}
            options |= {"aws_session_token": token, "aws_profile": profile}
            try:
                session = import_module("boto3").Session(id, secret, token, profile_name=profile)
                if not session.get_credentials():
                    raise self._no_login("none were found")
            except self.login_errors as error:
                raise self._no_login(error) from None
        # With any middleware, the SDK turns Amazon's binary frames into server-sent events.
        return AsyncAnthropicBedrock(
            aws_region=self.region, api_key=key, middleware=[_unchanged], **options
        )

    @property
    def login_errors(self) -> tuple[type[Exception], ...]:
        errors = import_module("botocore.exceptions")
        return errors.BotoCoreError, errors.ClientError

    @property
    def passing_errors(self) -> tuple[type[Exception], ...]:
        return (import_module("botocore.eventstream").ParserError,)

    def _address(self, body: Json, model: str, betas: str) -> tuple[str, dict[str, str]]:
        if betas:
            body["anthropic_beta"] = [beta.strip() for beta in betas.split(",")]
        action = "invoke-with-response-stream" if body.pop("stream", False) else "invoke"
        return f"/model/{quote(model, safe=':')}/{action}", {}

    def _is_global(self, model: str) -> bool:
        return model.rpartition("/")[2].startswith("global.")


class Vertex(Cloud):
    """Google Vertex AI's rawPredict."""

    extra = "vertex"
    library = "google.auth"
    region_variables = ("CLOUD_ML_REGION",)
    variables = ("ANTHROPIC_VERTEX_PROJECT_ID", "GOOGLE_APPLICATION_CREDENTIALS")
    first_version = "vertex-2023-10-16"
    login_advice = (
        "Run `gcloud auth application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS to "
        "the key file of an account that may use the model."
    )
    _parent = ""  # the start of a model's path, once there is a client

    def base_url(self) -> str:
        hosts = {"global": "aiplatform", "us": "aiplatform.us.rep", "eu": "aiplatform.eu.rep"}
        return f"https://{hosts.get(self.region, f'{self.region}-aiplatform')}.googleapis.com/v1"

    def client(self, key: str | None, **options: Any) -> Any:
        from anthropic import AsyncAnthropicVertex

        project, file = map(environment().get, self.variables)
        if key is None:
            auth = import_module("google.auth")
            scopes = ["https://www.googleapis.com/auth/cloud-platform"]
            try:  # the library does not read .env
                found = (
                    auth.load_credentials_from_file(file, scopes) if file else auth.default(scopes)
                )
            except self.login_errors as error:
                raise self._no_login(error) from None
            options["credentials"] = found[0]
            project = project or found[1]
        if not project:
            raise InputError(
                "api: vertex needs a project. Set ANTHROPIC_VERTEX_PROJECT_ID, in the environment "
                "or in .env."
            )
        self._parent = f"/projects/{quote(project.strip(), safe=':')}/locations/{self.region}"
        return AsyncAnthropicVertex(region=self.region, access_token=key, **options)

    @property
    def login_errors(self) -> tuple[type[Exception], ...]:
        return (import_module("google.auth.exceptions").GoogleAuthError,)

    @property
    def passing_errors(self) -> tuple[type[Exception], ...]:
        return (import_module("google.auth.exceptions").TransportError,)

    def _address(self, body: Json, model: str, betas: str) -> tuple[str, dict[str, str]]:
        action = "streamRawPredict" if body.get("stream") else "rawPredict"
        path = f"{self._parent}/publishers/anthropic/models/{quote(model, safe='@')}:{action}"
        return path, {"anthropic-beta": betas} if betas else {}

    def _is_global(self, model: str) -> bool:
        return environment().get(self.region_variables[0], "").strip() == "global"


async def _unchanged(request: Any, call_next: Callable[[Any], Awaitable[Any]]) -> Any:
    return await call_next(request)
