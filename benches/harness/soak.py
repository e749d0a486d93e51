"""`make soak`: mixed calls and interrupts in four instances in one project.

It fails if anything grows, or if a process outlives Backstay.
"""

import argparse
import os
import random
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from threading import Barrier

from contenders import Backstay, make_project
from leftovers import leaves_nothing
from model import Model
from terminal import Terminal, family, resident_mib, status
from wires import Answer, Call

INSTANCES = 4
CALLS_A_TURN = 10
# A conversation keeps its messages, for the model and for the screen.
KIB_A_CALL = 16
# Idle threads of the runtime's pool end after ten seconds.
SETTLING_S = 12


def mixed_call(dice: random.Random, own: str, url: str) -> Call:
    name = f"{own}/{dice.randrange(5)}.txt"
    commands = [
        "true",
        "echo failed; exit 3",
        f"mkdir -p {own}; date +%N > {name}",
        f"rm -f {name}",
        "seq 1 40; git status --short | wc -l",
        "t=$(mktemp); seq 100000 > $t; rm $t",
        "sleep 100 & echo left",
        'python3 -c \'open("/usr/" + "outside", "w")\'',
        f"curl -s -m 5 {url}/nothing",
    ]
    # The comment keeps a failing call from counting as a loop.
    return dice.choice(
        [
            *(Call("shell", {"command": f"{it} # {dice.random()}"}) for it in commands),
            Call("shell", {"command": f"sleep 9 # {dice.random()}", "timeout_s": 1}),
            Call("shell", {"command": "echo job", "background": True}),
            Call("job", {"action": "list"}),
            Call("write_file", {"path": name, "content": f"{dice.random()}\n"}),
            Call("edit_file", {"path": name, "old": "0", "new": str(dice.random()), "all": True}),
            Call("read_file", {"path": "part0/module0/file1.txt"}),
            Call("search", {"pattern": "file 4$"}),
            Call("list_files", {"pattern": "**/file1.*"}),
        ]
    )


class Instance:
    def __init__(self, number: int, project: Path, model: Model, terminal: Terminal) -> None:
        self.own, self.project, self.model, self.terminal = f"own{number}", project, model, terminal
        self.dice = random.Random(number)

    def turn(self, answers: list[Answer]) -> None:
        self.model.play(answers)
        self.terminal.submit("go")
        self.wait_for_requests(len(answers))
        self.terminal.shows(None, 0.3)

    def wait_for_requests(self, count: int) -> None:
        for _ in range(6000):
            if len(self.model.gaps) >= count:
                return
            self.terminal.shows(None, 0.02)
        raise RuntimeError(f"the turn is stuck after {self.terminal.recent!r}")

    def interrupted_turn(self, answers: list[Answer]) -> None:
        self.model.play([*answers, Call("shell", {"command": "sleep 100"})])
        self.terminal.submit("go")
        self.wait_for_requests(len(answers))
        # It falls while the model thinks, while the sandbox starts, or while the command runs.
        self.terminal.shows(None, self.dice.uniform(0, 0.05))
        self.terminal.send("\x1b")
        self.terminal.shows(None, 0.5)

    def work(self, calls: int) -> None:
        for turn in range(calls // CALLS_A_TURN):
            answers: list[Answer] = [
                mixed_call(self.dice, self.own, self.model.url) for _ in range(CALLS_A_TURN)
            ]
            (self.turn if turn % 3 else self.interrupted_turn)(answers)

    def census(self, data: Path, together: Barrier) -> dict[str, float]:
        count = f"wc -l < /proc/self/mountinfo > {self.own}.count"
        self.turn([Call("shell", {"command": f"{count}; ls -A /tmp | wc -l >> {self.own}.count"})])
        mounts, in_tmp = map(int, (self.project / f"{self.own}.count").read_text().split())
        together.wait(600)
        self.terminal.shows(None, SETTLING_S)
        pid = self.terminal.process.pid
        figures = {
            "descriptors": len(os.listdir(f"/proc/{pid}/fd")),
            "threads": status(pid, "Threads"),
            "processes": len(family(pid)),
            "mounts": mounts,
            "temporary files": in_tmp + len(list(data.glob("conversations/*/live/**/*"))),
            "MiB": resident_mib(pid),
        }
        together.wait(600)
        return figures


def soak(root: Path, binary: str, calls: int) -> bool:
    project, models = make_project(root / "app", 50), [Model(0.01) for _ in range(INSTANCES)]
    backstay = Backstay(binary, root, "")
    backstay.set_up([project])
    hosts = [model.url.split("/")[2] for model in models]
    backstay.write(".config/backstay/config.toml", f"network.allow = {hosts}\n")
    data, together = backstay.home / ".local/share/backstay", Barrier(INSTANCES)

    def run(number: int) -> tuple[dict[str, float], dict[str, float]]:
        variables = backstay.variables | {"BACKSTAY_BASE_URL": models[number].url}
        with Terminal([binary], project, variables) as terminal:
            terminal.until_it_takes_keys()
            instance = Instance(number, project, models[number], terminal)
            instance.work(100)
            before = instance.census(data, together)
            instance.work(calls // INSTANCES)
            return before, instance.census(data, together)

    with ThreadPoolExecutor(INSTANCES) as pool:
        running = [pool.submit(run, number) for number in range(INSTANCES)]
        try:
            results = [it.result() for it in as_completed(running)]
        finally:
            # After a failure, the others would wait for that instance.
            together.abort()
    print(f"{calls:,} calls in {INSTANCES} instances, after 100 in each to warm up")
    has_grown = False
    for name in results[0][0]:
        slack = calls / INSTANCES * KIB_A_CALL / 1024 if name == "MiB" else 0
        grew = any(after[name] > before[name] + slack for before, after in results)
        pairs = (f"{before[name]:6.4g} → {after[name]:<6.4g}" for before, after in results)
        print(f"{name:<16}", *pairs, "GREW" if grew else "")
        has_grown |= grew
    return not has_grown


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("binary")
    parser.add_argument("--calls", type=int, default=2000)
    parser.add_argument("--ends", type=int, default=300)
    arguments = parser.parse_args()
    passed = True
    for part, count in ((leaves_nothing, arguments.ends), (soak, arguments.calls)):
        with tempfile.TemporaryDirectory(prefix="backstay-soak.") as root:
            passed &= count == 0 or part(Path(root), arguments.binary, count)
    sys.exit(0 if passed else 1)


if __name__ == "__main__":
    main()
