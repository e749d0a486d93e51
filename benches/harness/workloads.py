"""What the sandbox adds to commands that make many system calls, against the same commands run bare."""

import subprocess
import time
from pathlib import Path
from statistics import median

from contenders import SYSTEM_PATH, Backstay, git, make_project
from model import Model
from timing import ROUNDS
from wires import Call

CHECKED_OUT = 10_000
LOOPS = Path(__file__).with_name("loops.c")


def report(name: str, unit: str, rounds: list[tuple[float, float]]) -> None:
    ours, bare = (median(column) for column in zip(*rounds, strict=True))
    print(f"{name:<52} {ours:9.1f} {unit:<3} {bare:10.1f} bare ({ours / bare:4.1f}×)", flush=True)


def in_a_call(model: Model, project: Path, backstay: Backstay, command: str) -> float:
    """The whole call's time. One comes before it, which waits for the turn's snapshot."""
    model.play(Call("shell", {"command": it}) for it in ("cd .", command))
    backstay.run(project, backstay.headless, "go")
    return model.gaps[1] * 1000


def checkout(root: Path, model: Model, backstay: Backstay) -> None:
    """Between two branches that differ in every file."""
    project = make_project(root / "branches", CHECKED_OUT)
    git(project, "branch", "one")
    git(project, "checkout", "-qb", "other")
    for number, file in enumerate(project.glob("part*/*/*.txt")):
        file.write_text(f"other file {number}\n")
    git(project, "commit", "-qam", "other")
    backstay.set_up([project])
    rounds = []
    for _ in range(ROUNDS):
        times = []
        for branch in ("one", "other"):
            times.append(in_a_call(model, project, backstay, f"git checkout -q {branch}"))
            if not (project / ".git/HEAD").read_text().endswith(f"/{branch}\n"):
                raise RuntimeError("the checkout did not run")
        start = time.perf_counter()
        for branch in ("one", "other"):
            git(project, "checkout", "-q", branch)
        rounds.append((sum(times) / 2, (time.perf_counter() - start) * 500))
    report(f"`git checkout` of {CHECKED_OUT:,} files, the whole call", "ms", rounds)
    backstay.run(project, "project", "remove")


def loops(project: Path, model: Model, backstay: Backstay) -> None:
    path = {"PATH": SYSTEM_PATH}
    subprocess.run(["cc", "-O2", "-o", project / "loops", LOOPS], env=path, check=True)
    result = project / "microseconds"
    for name, kind in (("a loopback connection", "connect"), ("open, append and close", "append")):
        line = f"./loops {kind} > {result.name}"
        rounds = []
        for _ in range(ROUNDS):
            in_a_call(model, project, backstay, line)
            ours = float(result.read_text())
            subprocess.run(["bash", "-c", line], cwd=project, env=path, check=True)
            rounds.append((ours, float(result.read_text())))
            result.unlink()
        report(name, "µs", rounds)
