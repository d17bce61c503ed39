import re
import shutil

import msgspec
import pytest

from orchestrator.journal import events as e
from orchestrator.messages import Prompt
from orchestrator.report.charts.run import score_charts, step_charts
from orchestrator.report.data import diffs, transcripts
from orchestrator.report.data.history import History
from orchestrator.report.pages.base import gain_over, markdown
from tests.fakes import http_error
from tests.harness import SCORE, VALUE, in_turn
from tests.report import pages
from tests.report.journals import write_journal
from tests.report.pages import MARKUP, report, words


def test_the_report_tells_the_outcome_the_notes_the_attempts_and_the_diff_to_the_best(lab):
    steps = ["echo 7 > value; score seven", "echo x > value; score broken", "echo 3 > value"]
    status = lab.run(in_turn(*steps), VALUE, score=SCORE)
    assert lab.cli("report", "run").strip() == "runs/run/report.html"
    page = (lab.folder.path / "report.html").read_text()
    text = words(page)
    assert "The run finished, because the step budget is spent." in text
    assert f"${status['spent']['cost']:.4f} to move the score from 1 to 7." in text
    assert "Instance 1 ended because it had used its steps found the best" in text
    assert text.count("Tried things.") == 2
    assert "7 seven best" in text
    assert "failed broken" in text
    changes = page[page.index('id="changes"') :]
    assert re.findall(r'class="(?:added|removed)">(.*?)<', changes) == ["-1", "+7"]
    assert "Rehearsal" not in text
    wiped, last = map(str, pages.transcripts(page).values())
    assert "score seven" in wiped
    assert "score seven" not in last


def test_with_no_score_the_diff_is_to_the_latest_work_and_shows_only_what_it_should(
    lab, monkeypatch
):
    monkeypatch.setenv("OTHER_API_KEY", "a-key-that-must-stay-out")
    (lab.root / "outside").write_text("beyond the workspace")
    commands = [
        f"printf 'raw\\0bytes' > blob; ln -s {lab.root}/outside link; rm gone; chmod +x config",
        "seq 1 5000 > long; seq 1 200000 > huge; echo more >> config; git commit -qam Change",
    ]
    files = {"gone": "bye\n", "config": "key = a-key-that-must-stay-out\n"}
    lab.run(in_turn(*commands), files, budget={"steps": 2})
    text = words(report(lab.folder))
    changes = text[text.index("from the start to the latest") : text.rindex("Transcripts")]
    for shown in ["blob new binary", "huge new too large", "gone deleted", "+a link to", "-rwx"]:
        assert shown in changes
    assert f"and {5001 - diffs.MOST_LINES:,} more lines" in changes
    assert "key = [redacted]" in changes
    for hidden in [".git", "beyond the workspace", "raw", "must-stay-out"]:
        assert hidden not in changes


def test_a_flood_of_new_files_and_no_time_to_compare_hide_no_edit(lab, monkeypatch):
    monkeypatch.setattr(diffs, "_SECONDS", -1)
    flood = "mkdir a; for n in $(seq 150); do : > a/$n; done; echo two >> z/deep/code"
    lab.run(in_turn(flood), {"z/deep/code": "one\n"}, budget={"steps": 1})
    text = words(report(lab.folder))
    assert "-one+one+two" in text
    assert "And 51 more files." in text


def test_pythons_caches_are_not_shown_as_work(lab):
    lab.run(in_turn("touch a.py; mkdir __pycache__; touch __pycache__/a.pyc"), budget={"steps": 1})
    assert re.findall(r"<code>(\S*a\.pyc?)</code>", report(lab.folder)) == ["a.py"]


def test_an_unseen_score_is_not_called_missing_or_beaten_before_the_end(lab):
    script = in_turn("echo 7 > value", http_error(402))
    lab.run(script, VALUE, score=SCORE | {"visible": False})
    text = words(report(lab.folder))
    assert "; only its final state will be scored." in text
    assert "nothing beat" not in text


def test_an_outside_agent_that_was_restarted_has_not_compacted(tmp_path):
    folder = write_journal(tmp_path / "run", steps=2, each=1)
    *lines, _, _, _, _ = folder.journal.read_bytes().splitlines(keepends=True)
    for thread, why in enumerate(["restarted", "compacted", "model"], 3):
        opened = e.ThreadOpened("work", "made-up", "", (), (Prompt("Go."),), why=why)
        opened.seq, opened.instance, opened.thread = len(lines) + 1, 2, thread
        lines.append(msgspec.json.encode(opened) + b"\n")
    folder.journal.write_bytes(b"".join(lines))
    page = report(folder)
    assert re.findall(r"\d compactions?", words(page)) == ["1 compaction"] * 2
    assert [row[1] for row in pages.transcripts(page)["2"][-3:]].count("compaction") == 1


def test_a_run_that_could_not_start_says_why(lab):
    lab.run(score=SCORE | {"command": "echo no such bench; exit 1"}, files=VALUE)
    text = words(report(lab.folder))
    assert "The run failed, because it could not start." in text
    assert "no such bench" in text


@pytest.mark.slow
def test_a_rehearsal_is_labelled_and_a_score_that_never_moved_is_said_so(lab):
    lab.cli("run", lab.task(VALUE, score=SCORE), "--rehearse", "--name", "run")
    lab.cli("report")
    page = (lab.folder.path / "report.html").read_text()
    text = words(page)
    assert "A scripted stand-in did this" in text
    assert "nothing beat the baseline of 1." in text
    assert 'data-title="Score against tokens"' in page
    assert "run rehearsal" in words((lab.runs / "index.html").read_text())


def test_a_killed_run_with_a_torn_line_still_has_a_report(tmp_path):
    folder = write_journal(tmp_path / "run", steps=20)
    whole = folder.journal.read_bytes()
    folder.journal.write_bytes(whole[: len(whole) // 2])
    text = words(report(folder))
    assert "The run paused, because its supervisor was killed." in text
    assert f"orchestrate resume {folder.path}" in text


def test_a_snapshot_that_is_gone_costs_only_the_diff(lab):
    lab.run(in_turn("echo 7 > value"), VALUE, score=SCORE, budget={"steps": 1})
    shutil.rmtree(lab.folder.snapshots)
    text = words(report(lab.folder))
    assert "A snapshot could not be read" in text
    assert "from 1 to 7" in text


def test_charts_show_every_attempt_and_reset_where_it_happened(tmp_path):
    history = History(write_journal(tmp_path / "run", steps=30, each=10, score_every=2))
    by_time, by_cost, context, thinking = score_charts(history) + step_charts(history)
    series = {one.name: one.points for one in by_time.series}
    scorings = sorted([*series["attempt"], *series.get("failed", [])])
    assert [point.x for point in scorings] == list(range(0, 91, 6))
    assert series["best so far"][-1][:2] == (90, history.status.best)
    assert [(mark.x, mark.label) for mark in by_time.marks] == [(30, "2"), (60, "3")]
    assert by_cost.marks[0].x == pytest.approx(history.state.instances[0].spent.cost)
    assert [(line.points[0].y, line.points[-1].y) for line in context.series] == [(3000, 6420)] * 3
    assert (thinking.title, len(thinking.series[0].points)) == ("Thinking", 30)


def test_transcripts_that_outgrow_the_page_lose_their_middles_and_no_step(tmp_path, monkeypatch):
    monkeypatch.setattr(transcripts, "MOST_CHARACTERS", 100_000)
    page = report(write_journal(tmp_path / "run", steps=100, output=19_000))
    results = [row[4][-1][2] for row in pages.transcripts(page)["1"] if row[1].startswith("step")]
    assert [text.split()[0] for text in results] == [f"built-{n}-ok" for n in range(1, 101)]
    assert sum(map(len, results)) < 100_000
    start, cut, end = re.split(r"\n\[\.\.\. ([\d,]+) characters cut.*\n", results[0])
    assert len(start) + int(cut.replace(",", "")) + len(end) == len("built-1-ok\n") + 19_000
    assert "lost their middles" in page


def test_an_event_that_transcripts_do_not_know_is_passed_over(tmp_path):
    class Novel(e.Event):
        pass

    history = History(write_journal(tmp_path / "run", steps=1))
    transcripts = history.transcripts

    def rows():
        return {number: transcripts.rows_of(number) for number in transcripts.by_instance}

    before = rows()
    transcripts.apply(Novel(instance=1), history.state)
    assert rows() == before


def test_a_damaged_journal_is_an_error_that_keeps_the_last_report(lab):
    page = report(write_journal(lab.folder.path, steps=3))
    with lab.folder.journal.open("a") as journal:
        journal.write("rubbish\n")
    assert "is damaged" in lab.cli("report", "run", code=2)
    assert (lab.folder.path / "report.html").read_text() == page


def test_a_gain_is_given_only_where_a_ratio_means_something():
    assert [
        gain_over(100, 79),
        gain_over(2, 2.5),
        gain_over(-1, 4),
        gain_over(0, 4),
        gain_over(None, 4),
    ] == (["21% lower", "25% higher", "", "", ""])


def test_a_comment_in_a_notes_code_block_is_no_heading():
    assert markdown("## Failures\n- Ran `make`\n```\n# not a heading\n```").replace("\n", "") == (
        "<h3>Failures</h3><ul><li><p>Ran <code>make</code></p></li></ul>"
        "<pre><code># not a heading</code></pre>"
    )


@pytest.mark.parametrize(
    "text",
    [
        MARKUP,
        "[a](javascript:alert(1)) ![b](b.png) <https://example.invalid> https://example.invalid",
        "[a]: page.html",
        r"__init__.py has 2*3*4 &amp; C:\*",
    ],
)
def test_a_notes_html_links_and_images_stay_text(text):
    shown = markdown(f"# {text}\n{text}\n- {text}\n- `{text}`\n```\n{text}\n```")
    assert set(re.findall(r"</?([^>]*)>", shown)) == {"h3", "p", "ul", "li", "code", "pre"}
    assert words(str(shown)) == " ".join([text] * 5)


def test_a_note_keeps_its_numbers_and_loses_its_control_characters():
    shown = markdown("128. slow\n256. \x1b[31mfast")
    assert re.findall(r'<li value="(\d+)"', shown) == ["128", "256"]
    assert "\x1b" not in shown


@pytest.mark.parametrize("depth", [9, 10, 11, 500])
def test_deeply_nested_lists_hide_nothing_of_a_note(depth):
    assert words(str(markdown("- " * depth + "<deep>\n\nafter"))).endswith("<deep> after")
