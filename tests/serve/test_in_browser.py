"""A person looks in on a detached run from a browser, and acts on it."""

from contextlib import closing, suppress

import psutil
import pytest
from playwright.sync_api import expect

from orchestrator.journal import events as e
from orchestrator.journal.folder import RunFolder, all_runs
from orchestrator.runner.pause import pause_run
from tests.fakes import bash
from tests.harness import SCORE, VALUE, note, wait_for, wants_note
from tests.report.pages import MARKUP
from tests.terminal.rig import Detached

pytestmark = pytest.mark.slow
expect.set_options(timeout=60_000)

SECRET = "s3cr3t-of-the-run"


def hostile(field):
    return f'{field} {MARKUP}</textarea>"><b id=injected>'


class Agent:
    """Each step prints, waits for the test to let it go on, and then scores one more."""

    def __init__(self, lab):
        self._root, self.steps = lab.root, 0

    def __call__(self, seen):
        if wants_note(seen):
            return note(hostile("note"))
        self.steps += 1
        return bash(
            f"echo '{hostile('output')}' $TOKEN step-$((100 + {self.steps})); "
            f"until [ -e {self._root}/go-{self.steps} ]; do sleep 0.05; done; "
            f"echo {self.steps + 1} > value; score '{hostile('idea')}'"
        )

    def finish_step(self, number):
        (self._root / f"go-{number}").touch()


@pytest.fixture
def detached(lab):
    with closing(Detached(lab)) as started:
        yield started
        for folder in all_runs(lab.runs):  # those that the page started too
            pause_run(folder)


@pytest.fixture
def page(browser):
    with browser.new_context(viewport={"width": 1200, "height": 900}) as context:
        context.set_default_timeout(60_000)
        yield context.new_page()


def press(page, name, within="body"):
    page.locator(within).get_by_role("button", name=name, exact=True).click()


def test_a_detached_run_is_watched_steered_edited_and_branched(lab, detached, page):
    agent = Agent(lab)
    lab.serve(agent)
    task = lab.task(
        VALUE,
        goal=hostile("goal"),
        score=SCORE,
        sandbox={"kind": "host", "secrets": ["TOKEN"]},
        budget={"steps": 50},
        reset={"steps": 20},
        note={"review": "10m"},
    )
    (lab.root / ".env").write_text(f"TOKEN={SECRET}\n")
    server = lab.start("serve", "--port", "0")
    detached.start("run", task)
    link = server.stdout.readline().strip()
    trouble = []
    page.on("console", lambda message: trouble.append(message.text))
    page.on("pageerror", lambda error: trouble.append(error))
    page.on("request", lambda r: r.url.startswith(link.partition("?")[0]) or trouble.append(r.url))

    # It moves, and what is typed or opened stays.
    page.goto(link)
    assert "token" not in page.url
    page.click("#running a")
    expect(page.locator(".output")).to_contain_text(f"{hostile('output')} [redacted] step-101")
    page.click("#transcript-1 > summary")
    page.click("#transcript-1 summary:has-text('step 1'):visible")
    page.fill("#steer textarea", hostile("rule"))
    agent.finish_step(1)
    expect(page.locator("#attempt-1")).to_contain_text(hostile("idea"))
    expect(page.locator("#outcome")).to_contain_text("from 1 to 2")
    expect(page.locator("#transcript-1 .part.result")).to_contain_text("step-101")
    expect(page.locator(".output")).to_contain_text("step-102")
    page.locator(".chart canvas").first.press("End")
    expect(page.locator(".tip").first).to_contain_text(hostile("idea"))

    # Steer, by keyboard alone.
    page.focus("#steer textarea")
    for key in ("Tab", "Space", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#rules")).to_contain_text(hostile("rule"))
    expect(page.locator("#steer textarea")).to_have_value("")
    agent.finish_step(2)
    wait_for(lambda: any(hostile("rule") in seen.last for seen in lab.provider.requests))
    press(page, "Unpin")
    expect(page.locator("#rules")).to_have_count(0)

    # Reset, and edit the note that then waits for review.
    press(page, "Reset…")
    press(page, "Reset", "dialog")
    wait_for(lambda: lab.events(e.Triggered))
    agent.finish_step(3)
    press(page, "Edit…", "#review")
    written = page.input_value("dialog textarea")
    assert written == lab.status()["instances"][0]["note"]
    assert hostile("note") in written
    page.fill("dialog textarea", f"{written}\n- {hostile('edit')}")
    press(page, "Save", "dialog")
    expect(page.locator("#instance-1 .note")).to_contain_text(hostile("edit"))
    expect(page.locator("#instance-2")).to_contain_text("is at work")
    wait_for(lambda: hostile("edit") in lab.provider.requests[-1].first)

    # Pause and resume. From here on, the run is one that the server started.
    press(page, "Pause")
    expect(page.locator("h1")).to_contain_text("paused")
    expect(page.locator("[aria-busy]")).to_have_count(0)
    press(page, "Resume…")
    press(page, "Resume", "dialog")
    expect(page.locator("h1")).to_contain_text("running")
    expect(page.locator("dialog")).to_be_hidden()
    expect(page.locator(".output")).to_be_visible()

    # Branch, on a phone. A mistake leaves the form as it was filled in.
    page.set_viewport_size({"width": 360, "height": 740})
    press(page, "Branch from here…", "#instance-1")
    page.fill("dialog [name=goal]", hostile("new goal"))
    page.fill("dialog [name=name]", "../child")
    press(page, "Start the run", "dialog")
    expect(page.locator("dialog .problem")).to_contain_text("name")
    assert trouble.pop().endswith("400 (Bad Request)")
    page.fill("dialog [name=name]", "child")
    press(page, "Start the run", "dialog")
    expect(page.locator("h1")).to_contain_text("child")
    expect(page.locator("#parent")).to_contain_text("began from run at instance:1")
    told = wait_for(lambda: [s for s in lab.provider.requests if "new goal" in s.raw])[0]
    assert hostile("new goal") in told.system + told.first
    assert hostile("edit") in told.first
    expect(page.locator(".output")).to_be_visible()
    page.click("#parent a")
    expect(page.locator("#children")).to_contain_text(hostile("new goal"))

    for address in (page.url, link):
        page.goto(address)
        page.evaluate("document.querySelectorAll('details').forEach((fold) => fold.open = true)")
        assert hostile("goal") in page.text_content("main")
        assert page.locator("img, #injected").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        assert SECRET not in page.content()
    expect(page.locator("#running a")).to_have_count(2)
    assert trouble == []

    page.click("#running a:has-text('child')")
    press(page, "Stop…")
    press(page, "Stop", "dialog")
    child = RunFolder(lab.runs / "child")
    wait_for(lambda: lab.events(e.RunEnding, folder=child))

    # Killing the server, with all that is still its own, changes nothing in the runs.
    before = lab.events()
    for process in [psutil.Process(server.pid), *psutil.Process(server.pid).children(True)]:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    expect(page.locator("#connection")).to_contain_text("does not answer")
    assert lab.status()["state"] == "running"
    assert all(isinstance(event, e.Tick) for event in lab.events()[len(before) :])
    agent.finish_step(agent.steps - 1)
    agent.finish_step(agent.steps)
    wait_for(lambda: any(isinstance(x, e.Scored) for x in lab.events()[len(before) :]))
    wait_for(lambda: lab.status("child")["reason"] == "stop")
