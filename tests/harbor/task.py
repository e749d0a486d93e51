"""A task for Harbor as one value: its image, its verifier, and what the scripted model does."""

import subprocess
from dataclasses import dataclass, field
from pathlib import Path

from wires import Answer

BASE_IMAGE = "backstay-test-harbor"
COMMON_SETUP = """mkdir -p /app /etc /root /usr/local/bin && cd /app
echo root:x:0:0::/root:/bin/sh >/etc/passwd
"""

# With no bridge, a container reaches the model only on the engine's own network.
COMPOSE = "services:\n  main:\n    network_mode: host\n"
VERIFIER = """#!/bin/bash
bash -euxo pipefail /tests/check.sh
echo $(($? == 0)) >/logs/verifier/reward.txt
"""


@dataclass(frozen=True)
class Task:
    name: str
    instruction: str
    # A bash script that exits 0 if the task is solved.
    check: str
    # The model's answers. Once they are used up, it says that it is done.
    answers: list[Answer]
    # A bash script that makes the task's image from the base image.
    setup: str = ""
    # More lines for these two tables of task.toml.
    agent_table: str = ""
    environment_table: str = ""
    # For each prompt that the model gives to its `task` tool, the answers within that call.
    delegated: dict[str, list[Answer]] = field(default_factory=dict)

    def write(self, dataset: Path) -> None:
        """Makes its image, and its folder in Harbor's layout."""
        image = f"{BASE_IMAGE}-{self.name}"
        setup = COMMON_SETUP + self.setup
        docker("run", "--name", image, "--network", "none", BASE_IMAGE, "bash", "-euc", setup)
        docker("commit", image, image)
        files = {
            "instruction.md": self.instruction,
            "task.toml": f"[agent]\n{self.agent_table}\n[environment]\n"
            f'docker_image = "{image}"\nworkdir = "/app"\n{self.environment_table}\n',
            "environment/docker-compose.yaml": COMPOSE,
            "tests/test.sh": VERIFIER,
            "tests/check.sh": self.check,
        }
        for name, text in files.items():
            path = dataset / self.name / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)


def docker(*arguments: str) -> None:
    subprocess.run(["docker", *arguments], check=True, stdout=subprocess.DEVNULL)
