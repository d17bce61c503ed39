"""mini-swe-agent's default agent and prompts, in Docker. usage: mini.py IMAGE STEPS"""

import sys
from pathlib import Path

import litellm.cost_calculator  # noqa: F401  (mini-swe-agent expects litellm to have imported it)
import yaml
from minisweagent import package_dir
from minisweagent.agents.default import DefaultAgent
from minisweagent.environments.docker import DockerEnvironment
from minisweagent.models import get_model

image, steps = sys.argv[1:]
config = yaml.safe_load((package_dir / "config/mini.yaml").read_text())
environment = DockerEnvironment(image=image, run_args=["--rm", "--network=none"], timeout=600)
limits = {"step_limit": int(steps), "cost_limit": 0, "output_path": Path("trajectory.json")}
model = get_model("anthropic/claude-sonnet-4-6", config["model"])
DefaultAgent(model, environment, **config["agent"] | limits).run("Count.")
environment.cleanup()
