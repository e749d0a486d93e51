"""One workflow from start to end: the bare run, the run through Backstay, and their comparison."""

import subprocess
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

from attended import run_attended
from bare import run_bare
from checks import bare_problems, turn_problems
from headless import run_headless
from outcome import Result
from script import Script
from state import State, capture, differences
from workflow import Workflow
from world import BrokenRun, World


@dataclass
class Report:
    workflow: Workflow
    problems: list[str] = field(default_factory=list)
    questions: int = 0
    reviews: int = 0
    failed_calls: int = 0
    seconds: float = 0


def run_trial(workflow: Workflow, binary: str | None, folder: Path, shared: Path) -> Report:
    """Leaves the first run's world in `folder/bare`, and the second's in `folder/world`.

    With no binary the second run is bare too, which shows whether a workflow can pass at all.
    """
    report = Report(workflow)
    started = time.monotonic()
    with tempfile.TemporaryDirectory(prefix="field.", dir="/tmp") as host_tmp:
        world = World(workflow, folder / "world", Path(host_tmp), shared)
        try:
            bare = build_and_run_bare(world)
            expected = capture(world)
            unreached = set(workflow.refused) - world.reached()
            report.problems += (f"the bare run did not reach {host}" for host in unreached)
            world.root.rename(folder / "bare")
            report.problems += bare_problems(workflow, bare)
            if binary is None:
                report.problems += bare_problems(workflow, build_and_run_bare(world))
                report.problems += differences(expected, capture(world))
            elif not report.problems:
                compare_backstay(report, world, binary, bare, expected)
        except (BrokenRun, OSError, subprocess.TimeoutExpired) as error:
            report.problems.append(str(error))
    report.seconds = time.monotonic() - started
    return report


def build_and_run_bare(world: World) -> list[Result]:
    world.build()
    with world.serving():
        return run_bare(world)


def compare_backstay(
    report: Report, world: World, binary: str, bare: list[Result], expected: State
) -> None:
    workflow = world.workflow
    world.build()
    world.run([binary, "project", "add"], world.variables)
    before = capture(world) if workflow.undo or workflow.mode == "plan" else {}
    backstay = [binary, "--mode", "plan"] if workflow.mode == "plan" else [binary]
    script = Script(world)
    with world.serving():
        turn = (run_attended if workflow.question else run_headless)(world, backstay, script)

    report.questions = len(turn.questions)
    report.reviews = script.reviews
    report.failed_calls = sum(result.status != "ok" for result in turn.results)
    report.problems += turn_problems(workflow, script.calls, bare, turn)
    for host in workflow.refused:
        if host in world.reached() or host not in turn.refused:
            report.problems.append(f"{host} was not refused")
    report.problems += differences(before if workflow.mode == "plan" else expected, capture(world))
    if workflow.undo:
        world.run([binary, "undo", "--yes"], world.variables)
        report.problems += (f"after undo, {it}" for it in differences(before, capture(world)))
