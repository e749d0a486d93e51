"""A part of `make soak`: no process outlives Backstay, whether it ends by itself or is killed."""

import ctypes
import os
import random
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path

from contenders import Backstay, make_project
from model import Model
from terminal import family
from wires import Answer, Call

PR_SET_CHILD_SUBREAPER = 36
PATIENCE_S = 10
LINES = ["true", "echo x >> log", "sleep 100 & echo left", "setsid sleep 100 & sleep 0.02"]
ENDS: dict[str, signal.Signals | None] = {
    "a normal end": None,
    "SIGKILL": signal.SIGKILL,
    "SIGTERM": signal.SIGTERM,
    "SIGHUP": signal.SIGHUP,
}


def left_behind() -> list[str]:
    """The command lines of the orphans that do not end, which are then killed."""
    deadline = time.monotonic() + PATIENCE_S
    while time.monotonic() < deadline:
        try:
            if os.waitpid(-1, os.WNOHANG)[0] == 0:
                time.sleep(0.005)
        except ChildProcessError:
            return []
    lines = []
    for pid in set(family(os.getpid())) - {os.getpid()}:
        with suppress(OSError):
            lines.append(Path(f"/proc/{pid}/cmdline").read_text().replace("\0", " "))
            os.kill(pid, signal.SIGKILL)
    return lines


def one_run(
    backstay: Backstay, model: Model, project: Path, dice: random.Random, end: signal.Signals | None
) -> None:
    """With no call, the turn ends while its spare sandbox is starting."""
    lines = dice.choices(LINES, k=dice.randrange(4)) + (["sleep 100"] if end else [])
    answers: list[Answer] = [
        Call("shell", {"command": it, "background": dice.random() < 0.2 and it != "sleep 100"})
        for it in lines
    ]
    model.play(answers)
    one_command = [*backstay.sandboxed, "bash", "-c", "\n".join(lines)]
    words = one_command if dice.random() < 0.25 else [backstay.headless, "go"]
    silent = subprocess.DEVNULL
    with subprocess.Popen(
        [backstay.program, *words],
        cwd=project,
        env=backstay.variables,
        stdin=silent,
        stdout=silent,
        stderr=silent,
    ) as process:
        if end:
            time.sleep(dice.uniform(0, 0.12))
            process.send_signal(end)
        try:
            status = process.wait(60)
        finally:
            process.kill()
        if status != 0 and not end:
            raise RuntimeError(f"{words} failed with {lines}")


def leaves_nothing(root: Path, binary: str, runs: int) -> bool:
    # From here on, each orphan becomes a child of this process.
    if ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) != 0:
        raise RuntimeError("cannot adopt orphans")
    model, project = Model(), make_project(root / "app", 50)
    backstay = Backstay(binary, root, model.url)
    backstay.set_up([project])
    dice, is_clean = random.Random(0), True
    for name, end in ENDS.items():
        left = []
        for _ in range(runs):
            one_run(backstay, model, project, dice, end)
            left += left_behind()
        print(f"{len(left)} processes left after {runs} runs with {name}", *left, sep="\n  ")
        is_clean &= not left
    return is_clean
