"""Runs the real `harbor run` with our adapter, and reads the trials that it leaves."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from wires import Json

AT_ONCE = 4


@dataclass(frozen=True)
class Trial:
    folder: Path
    result: Json

    @property
    def reward(self) -> float | None:
        verified = self.result["verifier_result"]
        return verified["rewards"]["reward"] if verified else None

    @property
    def error(self) -> str | None:
        """The name of the exception that Harbor recorded."""
        raised = self.result["exception_info"]
        return raised["exception_type"] if raised else None

    @property
    def trajectory_path(self) -> Path:
        return self.folder / "agent/trajectory.json"

    def trajectory(self) -> Json:
        return read_json(self.trajectory_path)

    def time(self, name: str) -> datetime:
        return datetime.fromisoformat(self.result[name])


def read_json(path: Path) -> Json:
    content: Json = json.loads(path.read_text())
    return content


def harbor_run(
    dataset: Path, results: Path, options: list[str], variables: dict[str, str]
) -> subprocess.CompletedProcess[str]:
    command = [
        *(str(Path(sys.executable).with_name("harbor")), "run", "--yes", "--quiet"),
        *("--agent", "backstay_harbor:Backstay", "--n-concurrent", str(AT_ONCE)),
        *("--path", str(dataset), "--jobs-dir", str(results.parent), "--job-name", results.name),
        *options,
    ]
    return subprocess.run(
        command,
        env=os.environ | variables,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=1800,
        check=False,
    )


def read_trials(results: Path) -> dict[str, Trial]:
    """By their tasks' names."""
    trials = [Trial(path.parent, read_json(path)) for path in results.glob("*/result.json")]
    return {trial.result["task_name"]: trial for trial in trials}


def most_at_once(trials: list[Trial]) -> int:
    spans = [(trial.time("started_at"), trial.time("finished_at")) for trial in trials]
    return max(sum(start <= moment < end for start, end in spans) for moment, _ in spans)
