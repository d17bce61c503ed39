"""Harbor tasks in real containers."""

import csv
import uuid
from contextlib import suppress

import pytest
from docker.errors import APIError

import orchestrator
from orchestrator.errors import InputError
from orchestrator.journal import events as e
from orchestrator.sandbox.docker.images import build_tag
from tests.external.rig import HERE
from tests.fakes import call, say
from tests.harbor import samples
from tests.harbor.samples import MODEL, OFFLINE, SECRET, TIMED
from tests.harness import in_turn
from tests.network.rig import fetch
from tests.tools.rig import OLD_SERVER

SOLVE = "echo 42 > answer"
FINISH = say("I have finished.")


@pytest.fixture
def harbor(lab, busybox_image, docker_client):
    """Writes a task named `run`. Afterwards, untags what was built from it."""
    folder = lab.root / "run"
    label = f"LABEL test={uuid.uuid4().hex}"

    def write(files=None):
        samples.write(folder, files, busybox_image)
        # With no layer in common, no test can remove one that another is building on.
        for dockerfile in folder.glob("*/Dockerfile"):
            dockerfile.write_text(dockerfile.read_text().replace("\n", f"\n{label}\n", 1))
        return folder

    yield write
    lab.close()
    for part in ("environment", "tests"):
        with suppress(APIError):
            docker_client.api.remove_image(build_tag(folder / part / "Dockerfile"))


def run(lab, folder, answers, *sets):
    lab.serve(in_turn(*answers))
    orchestrator.run(folder, settings=[MODEL[1], "budget.steps=12", "reset.steps=12", *sets])
    return lab.status()


def results(lab):
    return [event.result.text for event in lab.events(e.CallAnswered)]


@pytest.mark.slow
def test_a_rehearsal_runs_the_solution_on_the_images_own_files(lab, harbor):
    assert "(baseline 0.1875)" in lab.cli("run", harbor(), "--rehearse", "--name", "run", *MODEL)
    assert lab.status()["best"] == 1
    assert sorted(path.name for path in lab.folder.best.iterdir()) == ["answer", "question"]


def test_no_test_solution_or_result_reaches_the_agent_even_across_a_reset(lab, harbor):
    look = "score now; ls -d /tests /solution /grader; grep -rs . /logs /.orchestrate/mail"
    status = run(lab, harbor(), ["echo 1 > answer", look, look, FINISH], "reset.steps=2")
    sent = "".join(str(seen.body) for seen in lab.provider.requests)
    assert "## Measured" in sent
    assert not [leak for leak in (SECRET, "0.1875", "test.sh", "scored") if leak in sent]
    assert results(lab)[-1].count("No such file") == 3
    assert "graded once" in results(lab)[-1]
    assert (status["reason"], status["best"]) == ("done", 0.1875)


@pytest.mark.slow
def test_only_the_final_state_counts_even_after_a_resume(lab, harbor):
    answers = [SOLVE, "echo 41 > answer", "true"]
    assert run(lab, harbor(), answers, "budget.steps=1", "score.target=null")["best"] == 1
    assert lab.resume("budget.steps=3")["best"] == 0.1875
    assert (lab.folder.best / "answer").read_text() == "41\n"


@pytest.mark.slow
def test_with_results_shown_the_run_goes_on_until_the_reward_is_1(lab, harbor):
    answers = [FINISH, "score; ls /tests", f"{SOLVE}; score"]
    status = run(lab, harbor(), answers, "score.visible=true")
    assert (status["reason"], status["best"]) == ("target", 1)
    assert "Score: 0.1875" in results(lab)[0]
    assert "No such file" in results(lab)[0]
    assert SECRET not in results(lab)[0]


@pytest.mark.slow
def test_a_separate_verifier_gets_only_the_artifacts_and_no_link_out_of_them(lab, harbor):
    make = (
        f"{SOLVE}; touch stray /logs/artifacts/log; mkdir -p /opt/out; cd /opt/out; "
        "touch a; ln a hard; ln -s a soft; ln -s /tests/expected abs; ln -s ../../tests up"
    )
    assert run(lab, harbor(samples.SEPARATE), [make, FINISH])["best"] == 1
    final = lab.events(e.Scored)[-1]
    seen = "/app/answer /logs/artifacts/log /opt/out/a /opt/out/hard /opt/out/soft"
    assert f"mode strict, sees: {seen}\n" in final.output
    assert final.metrics == {"speed": 5, "reward": 1}


@pytest.mark.slow
@pytest.mark.parametrize("host", [0, 1000], ids=["root", "another user"])
def test_agent_and_verifier_run_as_their_users(lab, harbor, monkeypatch, host):
    monkeypatch.setattr("os.geteuid", lambda: host)  # decides whether files are handed over
    answers = ["id -u; touch /bin/x; echo 1 > answer; score; echo 2 > answer", f"{SOLVE}; score"]
    assert run(lab, harbor(samples.UNPRIVILEGED), answers, "score.visible=true")["best"] == 1
    assert results(lab)[0].startswith("1234\n")
    assert results(lab)[0].count("Permission denied") == 1
    assert "tested by 65534" in lab.events(e.Scored)[-1].output


@pytest.mark.slow
@pytest.mark.parametrize("test", ["echo 1", "echo 1; : > /logs/verifier/reward.txt"])
def test_a_missing_or_empty_reward_is_no_score_whatever_the_agent_left(lab, harbor, test):
    plant = "echo 1 > /logs/verifier/reward.json"
    assert run(lab, harbor({"tests/test.sh": test}), [plant, FINISH])["best"] is None
    assert lab.events(e.Scored)[-1].error


@pytest.mark.slow
def test_live_grading_sees_the_agents_jobs_and_ends_the_run_for_good(lab, harbor):
    test = "ps | grep -c '[s]leep 777' > /logs/verifier/reward.txt"
    answers = ["ls /tests; sleep 777 &"]
    folder = harbor({"tests/test.sh": test})
    assert run(lab, folder, answers, "score.in=live", "budget.steps=1")["best"] == 1
    assert "No such file" in results(lab)[0]
    with pytest.raises(InputError, match="graded in its own sandbox"):
        lab.resume("budget.steps=5")


@pytest.mark.slow
def test_compare_takes_a_harbor_folder(lab, harbor):
    flags = ("--arms", "continue,best-of-n", "--repeats", "1", "--name", "c", *MODEL)
    lab.cli("compare", harbor(), "--rehearse", *flags)
    with (lab.runs / "c" / "results.csv").open() as file:
        assert [float(row["best"]) for row in csv.DictReader(file)] == [1, 1]


@pytest.mark.slow
def test_with_a_prebuilt_image_the_environment_folder_is_uploaded(lab, harbor):
    answers = ["echo $(($(cat question))) > answer", FINISH]
    assert run(lab, harbor(samples.PREBUILT), answers)["best"] == 1


@pytest.mark.slow
def test_an_outside_agent_works_on_it_and_sees_no_test(lab, harbor, debian_image):
    files = {
        "environment/Dockerfile": f"FROM {debian_image}\nWORKDIR /app\nCOPY agent.py /opt/\n",
        "environment/agent.py": (HERE / "tiny_agent.py").read_text(),
    }
    agent = "agent.command=python3 /opt/agent.py messages"
    status = run(lab, harbor(files), [f"ls /tests; {SOLVE}", FINISH], agent)
    assert (status["reason"], status["best"]) == ("done", 1)
    assert "No such file" in results(lab)[0]


def built(*lines, **files):
    """The usual task, with more lines in its Dockerfile and more files beside that."""
    dockerfile = samples.SHARED["environment/Dockerfile"] + "".join(f"{x}\n" for x in lines)
    beside = {f"environment/{name}": text for name, text in files.items()}
    return {"environment/Dockerfile": dockerfile} | beside


def with_entrypoint(script):
    return built("COPY start /", 'ENTRYPOINT ["sh", "/start"]', start=script)


def warnings(lab):
    return "\n".join(event.text for event in lab.events(e.Warned))


@pytest.mark.slow
def test_an_entrypoint_that_prepares_files_runs_once_and_undoes_no_work(lab, harbor):
    files = with_entrypoint('sleep 0.3; echo "0 $1" >> answer; exec "$@"')
    assert run(lab, harbor(files), [f"cat answer; {SOLVE}", FINISH])["best"] == 1
    assert results(lab)[0].startswith("0 sh\n")
    assert results(lab)[0].count("0 sh") == 1
    assert "entrypoint" not in warnings(lab)
    assert not [event for event in lab.events(e.Busy) if "job" in event.what]


SERVE = '(sleep 1; exec httpd -f -p 8000 -h /app) & exec "$@"'
GET = "wget -qO- 127.0.0.1:8000"
SERVING = with_entrypoint(SERVE) | {
    "task.toml": f'{TIMED}{OFFLINE}[environment.healthcheck]\ncommand = "{GET}/question"',
    "tests/test.sh": f"{GET}/answer | grep -c 42 > /logs/verifier/reward.txt",
}


@pytest.mark.slow
def test_a_service_is_healthy_for_the_agent_and_the_tests_and_is_no_job(lab, harbor):
    status = run(lab, harbor(SERVING), [f"{GET}/question; {SOLVE}", FINISH])
    assert results(lab)[0].startswith("6 * 7")
    assert (status["reason"], status["best"]) == ("done", 1)
    assert "score.in=live" in warnings(lab)
    assert not [event for event in lab.events(e.Busy) if "job" in event.what]


@pytest.mark.slow
def test_a_service_starts_again_with_its_container(lab, harbor):
    run(lab, harbor(SERVING), ["true", f"{GET}/question"], "budget.steps=1")
    lab.resume("budget.steps=2")
    assert results(lab)[1].startswith("6 * 7")


@pytest.mark.slow
def test_a_failed_entrypoint_is_shown_and_a_failed_health_check_spends_nothing(lab, harbor):
    files = SERVING | {"environment/start": "echo no database; exit 3"}
    status = run(lab, harbor(files), [], "sandbox.healthcheck.retries=2")
    assert "exited with code 3. Its output:\nno database" in warnings(lab)
    assert status["reason"] == "bad_input"
    assert "sandbox.healthcheck did not pass" in status["message"]
    assert "refused" in status["message"]
    assert not lab.provider.requests


@pytest.mark.slow
def test_the_entrypoint_runs_as_the_images_user_and_the_agent_as_its_own(lab, harbor):
    files = with_entrypoint('id -u > answer; exec "$@"')
    files["task.toml"] = samples.UNPRIVILEGED["task.toml"]
    assert run(lab, harbor(files), [f"cat answer; id -u; {SOLVE}", FINISH])["best"] == 1
    assert results(lab)[0].startswith("0\n1234\n")


@pytest.mark.slow
def test_skills_come_from_the_image_and_a_broken_one_is_left_out(lab, harbor):
    skills = {
        "s/sums/SKILL.md": "---\ndescription: Multiplies.\n---\nSix sevens.",
        "s/x/SKILL.md": "",
    }
    files = built("COPY s /skills", **skills)
    files["task.toml"] = f'{TIMED}{OFFLINE}skills_dir = "/skills"'
    run(lab, harbor(files), ["cat $ORCHESTRATE_DIR/bin/skills/sums/SKILL.md", FINISH])
    assert "skills/sums/SKILL.md): Multiplies." in lab.provider.requests[-1].system
    assert "Six sevens." in results(lab)[0]
    assert "/skills/x/SKILL.md: this has no description" in warnings(lab)


@pytest.mark.slow
def test_a_skills_folder_that_the_image_lacks_is_warned_of(lab, harbor):
    folder = harbor({"task.toml": f'{TIMED}{OFFLINE}skills_dir = "/skills"'})
    assert run(lab, folder, [SOLVE, FINISH])["best"] == 1
    assert "/skills could not be read" in warnings(lab)


@pytest.mark.slow
def test_a_verifier_gets_a_named_secret_by_the_tasks_name_for_it(lab, harbor, monkeypatch):
    monkeypatch.setenv("MINE", "twenty-one-characters")
    files = {
        "task.toml": f'{TIMED}{OFFLINE}[verifier.env]\nJUDGE = "${{MINE}}"',
        "tests/test.sh": 'echo "$JUDGE"; echo ${#JUDGE} > /logs/verifier/reward.txt',
    }
    look = 'echo "[$JUDGE$MINE]"'
    assert run(lab, harbor(files), [look, FINISH], "score.sandbox.secrets=MINE")["best"] == 21
    assert results(lab)[0].startswith("[]")
    assert "twenty-one" not in lab.folder.journal.read_text()


@pytest.mark.slow
def test_tmp_as_the_workdir_stays_open_to_all_and_the_tasks_env_file_is_built_in(lab, harbor):
    files = built("WORKDIR /tmp", "COPY .env /opt/", **{".env": "A=1\n"})
    files["tests/test.sh"] = "stat -c %a /tmp > /logs/verifier/reward.txt"
    assert run(lab, harbor(files), ["stat -c %a /tmp; cat /opt/.env", FINISH])["best"] == 1777
    assert results(lab)[0].startswith("1777\nA=1\n")
    assert lab.folder.path.stat().st_mode & 0o077 == 0


@pytest.mark.slow
def test_two_rewards_that_no_baseline_showed_fail_the_run_and_are_told(lab, harbor):
    test = """echo '{"speed": 2, "style": 3}' > /logs/verifier/reward.json"""
    status = run(lab, harbor({"tests/test.sh": test}), [FINISH], "score.in=live")
    assert status["state"] == "failed"
    assert "speed = 2, style = 3" in status["message"]


@pytest.mark.slow
def test_an_allow_list_and_an_mcp_server_work_beside_an_entrypoint(lab, harbor, debian_image):
    files = {
        "environment/Dockerfile": f"FROM {debian_image}\nWORKDIR /app\nCOPY server.py /opt/\n"
        'ENTRYPOINT ["env"]\n',
        "environment/server.py": OLD_SERVER.read_text(),
        "task.toml": f'{TIMED}network_mode = "allowlist"\nallowed_hosts = ["a.invalid"]\n{OFFLINE}'
        '[[environment.mcp_servers]]\nname = "old"\ntransport = "stdio"\ncommand = "python3"\n'
        'args = ["/opt/server.py"]',
    }
    answers = [call("mcp__old__where", {}), fetch("http://b.invalid/"), SOLVE, FINISH]
    assert run(lab, harbor(files), answers)["best"] == 1
    assert results(lab)[0].startswith("/app")
    assert "a.invalid" in str(lab.provider.requests[0].body)
    assert "b.invalid:80" in results(lab)[1]
