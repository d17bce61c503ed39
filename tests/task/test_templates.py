"""A task's own prompts that cannot be rendered."""

import pytest

from orchestrator.errors import InputError
from orchestrator.support.templates import Templates


@pytest.mark.parametrize("text", ["{{ gaol }}", "{% if %}", "{{ goal + 1 }}", "{{ 1 / 0 }}"])
def test_a_mistake_in_a_prompt_names_its_file(tmp_path, text):
    (tmp_path / "mine.j2").write_text(text)
    with pytest.raises(InputError, match=r"mine\.j2.*does not render.*It can use: goal"):
        Templates({"system": tmp_path / "mine.j2"}).render("system", goal="Win.")
