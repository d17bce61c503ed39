"""The `secrets` key: the names of variables whose values are passed on and never stored."""

import re
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator

from orchestrator.task.sections.types import listed

# The forms in which Hugging Face, GitHub, GitLab, PyPI, AWS, Google, Slack and model vendors issue
# tokens, a JSON Web Token, and a URL with a password.
_TOKEN = re.compile(
    r"\b(hf_|gh[pousr]_|github_pat_|glpat-|pypi-|sk-|xox[abprs]-|AIza|wandb_v1_)[\w-]{20,}"
    r"|\bA[KS]IA[0-9A-Z]{16}\b|\beyJ[\w-]{10,}\.eyJ|://[^/\s:@]*:[^/\s@$]+@"
)
_SET_BY_SANDBOX = re.compile(r"PATH|HOME|WORKSPACE|GRADER|ORCHESTRATE_(DIR|SANDBOX)")


def looks_like_token(text: str) -> bool:
    return bool(_TOKEN.search(text))


def _secret_name(text: str) -> str:
    # A value that was pasted here by mistake is never repeated.
    name = text.strip()
    if found := re.fullmatch(r"\$\{?(\w+)\}?", name):
        raise ValueError(f"write the name alone, with no $: {found[1]}")
    if re.fullmatch(r"[A-Z_][A-Z0-9_]*([,\s]+[A-Z_][A-Z0-9_]*)+", name):
        raise ValueError("these are several names; write them as a list, such as [A_KEY, B_KEY]")
    if looks_like_token(name) or not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        raise ValueError(
            "this must be only the name of a variable, such as HF_TOKEN; "
            "set its value in the environment or in .env"
        )
    if _SET_BY_SANDBOX.fullmatch(name):
        raise ValueError(f"the sandbox sets {name} itself; use a variable with another name")
    return str(name)


SecretNames = Annotated[
    tuple[Annotated[str, AfterValidator(_secret_name)], ...], BeforeValidator(listed)
]
