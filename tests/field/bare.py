"""The control run: each step in a plain bash, with the folder and exported variables carried over."""

import shlex
import subprocess
from pathlib import Path

from outcome import Result, status_of
from workflow import Step
from world import World, end_group


def run_bare(world: World) -> list[Result]:
    jobs: list[subprocess.Popen[bytes]] = []
    try:
        return [run_step(world, step, jobs) for step in world.workflow.steps]
    finally:
        for job in jobs:
            end_group(job)


def run_step(world: World, step: Step, jobs: list[subprocess.Popen[bytes]]) -> Result:
    if step.write:
        (world.project / step.write).write_text(step.content)
        return Result("ok", "")
    if step.background:
        jobs.append(start(world, step, world.root / f"job{len(jobs)}.log"))
        return Result("ok", "")
    log = world.root / "step.log"
    process = start(world, step, log)
    try:
        status = status_of(process.wait(step.timeout_s))
    except subprocess.TimeoutExpired:
        status = "timed out"
    finally:
        end_group(process)
    return Result(status, log.read_text(errors="replace"))


def start(world: World, step: Step, log: Path) -> subprocess.Popen[bytes]:
    state = shlex.quote(str(world.root / "shell-state"))
    lines = [f"[[ ! -e {state} ]] || source {state}"]
    if not step.background:
        save = f'{{ export -p; printf "cd %q\\n" "$PWD"; }} >{state}'
        lines.append(f"trap {shlex.quote(save)} EXIT")
    with log.open("w") as output:
        return subprocess.Popen(
            world.as_user("bash", "-c", "\n".join([*lines, world.fill(step.run)])),
            cwd=world.project,
            env=world.variables,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
