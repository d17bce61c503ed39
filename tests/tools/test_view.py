"""The `view` tool."""

import base64
import io
import random
import re

import pytest
from PIL import Image

from orchestrator.agents.tools import images
from orchestrator.journal import events as e
from tests.comparison.rig import Compared, write_task
from tests.fakes import bash, call, http_error
from tests.harness import in_turn, working
from tests.tools.rig import picture, results, run_steps

VIEW = call("view", {"path": "plot.png"})


def put(lab, data, name="plot.png"):
    (lab.root / "source").mkdir(exist_ok=True)
    (lab.root / "source" / name).write_bytes(data)


def pictures_in(seen):
    found = re.findall(r'(?:"data": ?"|;base64,)((?:iVBOR|/9j/)[^"]+)', seen.raw)
    return [Image.open(io.BytesIO(base64.b64decode(data))) for data in found]


@pytest.mark.parametrize(
    ("model", "part"),
    [
        ({"name": "claude-sonnet-5-6"}, '"type":"image"'),
        ({"name": "some-model", "api": "openai"}, '"type":"image_url"'),
        ({"name": "some-model", "api": "responses"}, '"type":"input_image"'),
    ],
)
def test_a_picture_is_sent_in_every_format_stored_once_and_wiped(lab, model, part):
    put(lab, picture((3000, 1000)))
    steps = [VIEW, VIEW, "true", "true"]
    first, *_ = run_steps(lab, *steps, model=model, reset={"steps": 3})
    assert first == "plot.png, shown at 1568 x 523 pixels."
    requests = lab.provider.requests
    assert [len(pictures_in(seen)) for seen in requests] == [0, 1, 2, 2, 0, 0]
    assert part in requests[1].raw
    assert pictures_in(requests[1])[0].getpixel((5, 5)) == (255, 0, 0)
    assert len(list(lab.folder.images.iterdir())) == 1
    assert "iVBOR" not in lab.folder.journal.read_text()
    asked = lab.events(e.Requested)
    assert asked[1].input - lab.events(e.Replied)[0].usage.tokens > 1568 * 522 / 750


def noise():
    return Image.frombytes("RGB", (900, 900), random.Random(1).randbytes(900 * 900 * 3))


def turned():
    exif = Image.Exif()
    exif[0x0112] = 6
    return picture((40, 30), "white", "JPEG", exif=exif)


@pytest.mark.parametrize(
    ("data", "size", "corner"),
    [
        (picture(mode="RGBA", colour=(0, 0, 0, 0)), (40, 30), (255, 255, 255)),
        (picture(mode="I;16", colour=128 * 257), (40, 30), (128, 128, 128)),
        (picture(format="GIF"), (40, 30), (255, 0, 0)),
        (picture(format="WEBP", lossless=True), (40, 30), (255, 0, 0)),
        (picture((20_000, 2)), (1568, 1), (255, 0, 0)),
        (picture((1500, 1500)), (1072, 1072), (255, 0, 0)),
        (turned(), (30, 40), (255, 255, 255)),
    ],
    ids=["transparent", "16-bit", "gif", "webp", "strip", "square", "turned"],
)
def test_pictures_as_programs_save_them_look_right(data, size, corner):
    scaled = Image.open(io.BytesIO(images._scale(data)[0]))
    assert (scaled.size, scaled.getpixel((0, 0))) == (size, corner)


def test_a_photograph_goes_as_a_jpeg():
    noise().save(file := io.BytesIO(), "PNG")
    data, suffix, _ = images._scale(file.getvalue())
    assert (suffix, Image.open(io.BytesIO(data)).format) == ("jpg", "JPEG")


def test_what_is_no_picture_gets_a_reason(lab):
    put(lab, picture((9000, 9000), 0, mode="1"), "huge.png")
    put(lab, picture((400, 400))[:200], "half.png")
    names = ["absent.png", "pipe", "half.png", "plot.svg", "huge.png"]
    steps = ["mkfifo pipe", *(call("view", {"path": name}) for name in names)]
    _, absent, pipe, half, svg, huge = run_steps(lab, *steps, files={"plot.svg": "<svg/>"})
    assert all("is not a file that can be read" in result for result in (absent, pipe))
    assert all("not a whole PNG" in result for result in (half, svg))
    assert "64 megapixels" in huge


def test_a_model_that_is_known_not_to_see_is_sent_no_picture(lab):
    put(lab, picture())
    (result,) = run_steps(lab, VIEW, model={"name": "gpt-oss-120b", "api": "openai"})
    assert "this model cannot see images" in result
    assert not any(map(pictures_in, lab.provider.requests))


@pytest.mark.parametrize(
    "error",
    [
        http_error(400, "unknown variant, expected `text`"),
        http_error(500, "image input: no mmproj"),
    ],
)
def test_a_provider_that_refuses_pictures_does_not_end_the_run(lab, error):
    put(lab, picture())
    script = working(lambda seen: VIEW if seen.turn < 2 else bash("true"))
    status = lab.run(
        lambda seen: error if pictures_in(seen) else script(seen),
        model={"name": "some-model", "api": "openai"},
        budget={"steps": 3},
        reset={"steps": 9},
    )
    assert (status["reason"], len(status["instances"])) == ("budget_steps", 1)
    requests = lab.provider.requests
    assert [len(pictures_in(seen)) for seen in requests] == [0, 1, 0, 0, 0]
    assert "The image is not shown" in requests[2].last
    assert "this model cannot see images" in results(lab)[1]


def test_a_thread_takes_no_more_pictures_than_a_request_may_hold(lab, monkeypatch):
    monkeypatch.setattr(images, "_MOST_IN_A_THREAD", 2)
    put(lab, picture())
    found = run_steps(lab, *[VIEW] * 4, reset={"steps": 3})
    assert ["shown at" in result for result in found] == [True, True, False, True]


def test_dropping_old_results_drops_their_pictures(lab):
    put(lab, picture())
    compact = {"steps": 2, "keep": 1, "drop": "results", "summary": False}
    run_steps(lab, VIEW, "true", "true", compact=compact)
    assert [len(pictures_in(seen)) for seen in lab.provider.requests[:3]] == [0, 1, 0]


@pytest.mark.slow
def test_pictures_outlast_a_resume_and_go_into_a_comparison_that_starts_from_the_run(lab):
    put(lab, picture())
    lab.serve(in_turn(VIEW))
    keys = {"strategy": "continue", "reset": {"enabled": False}, "budget": {"steps": 1}}
    lab.cli("run", write_task(lab, **keys), "--name", "run")
    lab.resume("budget.steps=2")
    assert len(pictures_in(lab.provider.requests[-1])) == 1
    before = len(lab.provider.requests)
    write_task(lab)
    assert Compared(lab, starts=["run"]).exit_code == 0
    assert any(map(pictures_in, lab.provider.requests[before:]))
