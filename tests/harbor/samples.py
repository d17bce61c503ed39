"""Small Harbor tasks. Each is solved by putting 42 in /app/answer, and none has a network."""

SECRET = "only-the-tests-know"
OFFLINE = '[environment]\nnetwork_mode = "no-network"\n'
TIMED = "[agent]\ntimeout_sec = 900.0\n"
MODEL = ("--set", "model=claude-sonnet-5-6")

SHARED = {
    "task.toml": f'schema_version = "1.4"\n{TIMED}{OFFLINE}',
    "instruction.md": "<!-- harbor-canary GUID 26b5c67b -->\n\nPut the answer in /app/answer.\n",
    "environment/Dockerfile": "FROM {image}\nWORKDIR /app\nCOPY question /app/\nCOPY bash /bin/\n",
    "environment/bash": '#!/bin/sh\nexec sh "$@"\n',  # busybox has none
    "environment/question": "6 * 7\n",
    "solution/solve.sh": "#!/bin/sh\necho $(($(cat question))) > answer\n",
    "tests/expected": "42\n",
    "tests/test.sh": f"""#!/bin/sh
echo {SECRET}
if cmp -s answer /tests/expected; then echo 1; else echo 0.1875; fi > /logs/verifier/reward.txt
exit 3
""",
}
SEPARATE = {
    "task.toml": 'artifacts = ["/app/answer", {source = "/opt/out"}, "/never/made"]\n'
    f'{TIMED}{OFFLINE}[verifier]\nenvironment_mode = "separate"\nenv = {{MODE = "strict"}}\n',
    "tests/Dockerfile": "FROM {image}\nWORKDIR /app\nCOPY . /tests/\n",
    "tests/test.sh": """#!/bin/sh
echo "mode $MODE, sees:" $(find /app /opt/out /logs/artifacts ! -type d | sort)
cmp -s answer /tests/expected && reward=1
printf '{\\n"speed": 5,\\n"reward": %s\\n}\\n' ${reward:-0} > /logs/verifier/reward.json
echo 0.5 > /logs/verifier/reward.txt
""",
}
UNPRIVILEGED = {
    "environment/Dockerfile": "FROM {image}\nWORKDIR /app\nCOPY question /app/\nUSER 65534\n",
    "task.toml": f"{TIMED}user = 1234\n{OFFLINE}",
    "tests/test.sh": SHARED["tests/test.sh"].replace(SECRET, '"tested by $(id -u)"'),
}
PREBUILT = {
    "task.toml": f'{TIMED}{OFFLINE}docker_image = "{{image}}"\nworkdir = "/app"\n',
    "environment/Dockerfile": None,
}


def write(folder, changes=None, image="base"):
    """The task with a shared verifier, except for `changes`, in which None removes a file."""
    for name, text in (SHARED | (changes or {})).items():
        if text is not None:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text.replace("{image}", image))
            (folder / name).chmod(0o755 if name.endswith("bash") else 0o644)
    return folder
