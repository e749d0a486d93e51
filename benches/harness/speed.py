"""`make bench`: Backstay and its peers in turn, against one scripted model."""

import argparse
import functools
import itertools
import json
import os
import re
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from statistics import median, quantiles

import workloads
from calls import CALLS, OWN_KINDS, call_ms
from contenders import Backstay, Codex, Contender, Opencode, make_project
from model import Model
from terminal import PROBE, cpu_ms, resident_mib, status
from timing import ROUNDS, row, timed_ms
from wires import Call, Json

PARTS = ["calls", "peers", "large", "busy", "long", "flood", "undo", "home"]
BARE = ["bwrap", "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "--unshare-all"]
PARAGRAPH = (
    "The **parser** reads one `record` from each line, and keeps its place for the error.\n\n"
    "- it trims the ends\n- it splits on commas\n\n```rust\nlet n = line.len() + 1;\n```\n\n"
)


def sandboxed_ms(project: Path, contender: Contender) -> float | None:
    if not contender.sandboxed:
        return None
    return timed_ms(lambda: contender.run(project, *contender.sandboxed, "true"), 5)


def start_ms(project: Path, contender: Contender, *words: str) -> float:
    times = []
    for _ in range(4):
        with contender.open(project, *words) as terminal:
            times.append(terminal.until_it_takes_keys())
    return median(times[1:]) * 1000


def idle_mib(project: Path, contender: Contender) -> float:
    with contender.open(project) as terminal:
        terminal.until_it_takes_keys()
        terminal.shows(None, 5)
        return resident_mib(terminal.process.pid)


def make_long_conversation(model: Model, project: Path, backstay: Contender, messages: int) -> None:
    """One real turn of four messages is copied in the store, since playing them all would take hours."""
    model.play([Call("shell", {"command": "seq 1000 1040"}), [PARAGRAPH]])
    backstay.run(project, "exec", "explain the parser")
    path = backstay.home / ".local/share/backstay/backstay.db"
    with closing(sqlite3.connect(path)) as store, store:
        newest = "SELECT conversation FROM events ORDER BY number DESC LIMIT 1"
        query = f"SELECT conversation, at, kind, body FROM events WHERE conversation = ({newest})"
        each_turn = "kind NOT IN ('context', 'bearings')"
        events = store.execute(f"{query} AND {each_turn} ORDER BY number").fetchall()
        for turn in range(2, messages // 4 + 1):
            for conversation, at, kind, body in events:
                event = json.loads(re.sub(r"call_\d+", f"copy_{turn}", body))
                copy = json.dumps(event | {"turn": turn} if "turn" in event else event)
                store.execute(
                    "INSERT INTO events (conversation, at, kind, body) VALUES (?, ?, ?, ?)",
                    (conversation, at, kind, copy),
                )


def long_conversation(model: Model, project: Path, backstay: Contender, messages: int) -> None:
    make_long_conversation(model, project, backstay, messages)
    row(f"start, with {messages:,} messages", "ms", [start_ms(project, backstay, "--continue")])
    latencies: list[float] = []

    def stream(_: Json) -> Iterator[str]:
        yield "@"
        while len(latencies) < 500:
            for word in PARAGRAPH.split(" "):
                time.sleep(0.01)
                yield word + " "
        yield "\n\nFinis"

    model.play([stream])
    with backstay.open(project, "--continue") as terminal:
        terminal.until_it_takes_keys()
        terminal.submit("go on")
        terminal.expect("@")
        while len(latencies) < 500:
            start = time.perf_counter()
            terminal.send(PROBE)
            terminal.expect(PROBE)
            latencies.append((time.perf_counter() - start) * 1000)
            terminal.send("\x7f")
            terminal.shows(None, 0.037)
        row("key to frame, streaming into them: median", "ms", [median(latencies)])
        row("  at p99", "ms", [quantiles(latencies, n=100)[98]])
        terminal.shows(None, 5)
        row("memory after that turn", "MiB", [resident_mib(terminal.process.pid)])
        before = cpu_ms(terminal.process.pid)
        terminal.shows(None, 5)
        row("CPU in 5 idle seconds", "ms", [cpu_ms(terminal.process.pid) - before])


def flood(model: Model, project: Path, backstay: Contender) -> None:
    line = "yes 'a line of ordinary build output, of an ordinary length' | head -c 1G; touch all"
    model.play([Call("shell", {"command": line, "timeout_s": 600}), ["Finis"]])
    with backstay.open(project) as terminal:
        terminal.until_it_takes_keys()
        terminal.submit("go")
        terminal.expect("Finis")
        (project / "all").unlink()
        row("1 GB of output", "s", [model.gaps[0]])
        row("  peak memory", "MiB", [status(terminal.process.pid, "VmHWM") / 1024])


def deep_undo(project: Path, backstay: Contender, turns: int) -> None:
    def change() -> None:
        backstay.run(project, *backstay.sandboxed, "sh", "-c", "date +%N >> log.txt")

    def undo() -> None:
        backstay.run(project, "undo", "--yes")

    row("a turn that changes a file, with no history", "ms", [timed_ms(change, 11)])
    row("  its undo", "ms", [timed_ms(undo, 9)])
    for _ in range(turns):
        change()
    row(f"the same after {turns:,} turns", "ms", [timed_ms(change, 11)])
    row("  its undo", "ms", [timed_ms(undo, 9)])


def works(model: Model) -> dict[str, Callable[[Path, Contender], float | None]]:
    return {
        "one sandboxed `true`": sandboxed_ms,
        "start until it takes keys": start_ms,
        "a `true` call": functools.partial(call_ms, model),
    }


def compare(
    model: Model, projects: dict[str, Path], backstay: Backstay, peers: Sequence[Contender]
) -> None:
    everyone = [backstay, *peers]

    def bare_ms() -> float:
        return timed_ms(lambda: subprocess.run([*BARE, "true"], check=True), CALLS)

    rows: dict[str, list[Callable[[], float | None]]] = {"a bare bwrap launch": [bare_ms]}
    for (name, work), (label, project) in itertools.product(works(model).items(), projects.items()):
        rows[name + label] = [functools.partial(work, project, it) for it in everyone]
    for name, kind in OWN_KINDS.items():
        rows[name] = [functools.partial(kind, model, projects[""], backstay)]
    # What making the projects left for the disk would slow the first round.
    os.sync()
    rounds = [{name: [it() for it in cells] for name, cells in rows.items()} for _ in range(ROUNDS)]
    for name in rows:
        columns = zip(*(taken[name] for taken in rounds), strict=True)
        row(name, "ms", [median(column) if all(column) else None for column in columns])
    for label, project in projects.items():
        row(f"idle memory{label}", "MiB", [idle_mib(project, it) for it in everyone])
    row("size", "MiB", [it.size_mib() for it in everyone])


def crowded_home(root: Path, model: Model, binary: str, files: int) -> None:
    """Two homes with the same kinds of folder in them, of which one has a file in each and one has many."""
    places = ["Documents", "code/other", ".cache/tool", ".config/tool", ".pyenv/versions/3/lib"]
    everyone = []
    for label, count in (("empty", len(places)), ("crowded", files)):
        (root / label).mkdir()
        backstay = Backstay(binary, root / label, model.url)
        for number in range(count):
            folder = backstay.home / places[number % 5] / f"part{number // 5000}"
            if number % 5000 < 5:
                folder.mkdir(parents=True)
            (folder / f"file{number}.json").touch()
        project = make_project(backstay.home / "code/app", 50)
        backstay.set_up([project])
        everyone.append((project, backstay))
    os.sync()
    print(" " * 52, f"{'empty home':>13}", f"{f'{files:,} files':>19}")
    for name, work in works(model).items():
        rounds = [[work(*each) or 0 for each in everyone] for _ in range(2 * ROUNDS)]
        row(name, "ms", [median(column) for column in zip(*rounds, strict=True)])


def measure(root: Path, binary: str, scale: int, parts: list[str]) -> None:
    model, files = Model(), 100_000 * scale
    backstay = Backstay(binary, root, model.url)
    found = [(kind, shutil.which(kind.name)) for kind in (Codex, Opencode) if "peers" in parts]
    peers = [kind(program, root, model.url) for kind, program in found if program]
    projects = {"": make_project(root / "small", 50)}
    if "large" in parts:
        projects[f", {files:,} files"] = make_project(root / "large", files)
    small = projects[""]
    for contender in [backstay, *peers]:
        contender.set_up(list(projects.values()))

    print(" " * 52, f"{'backstay':>13}", *(f"{peer.name:>19}" for peer in peers))
    if "calls" in parts:
        compare(model, projects, backstay, peers)
    if "busy" in parts:
        workloads.checkout(root, model, backstay)
        workloads.loops(small, model, backstay)
    if "long" in parts:
        long_conversation(model, small, backstay, 5000 * scale)
    if "flood" in parts:
        flood(model, small, backstay)
    if "undo" in parts:
        deep_undo(small, backstay, 100 * scale)
    if "home" in parts:
        crowded_home(root, model, binary, 1_000_000)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("binary")
    parser.add_argument("--scale", type=int, default=1)
    parser.add_argument("--parts", default=",".join(PARTS))
    arguments = parser.parse_args()
    parts = arguments.parts.split(",")
    if not set(parts) <= set(PARTS):
        parser.error(f"the parts are {', '.join(PARTS)}")
    # So that the model's thread never holds up a measured key for long.
    sys.setswitchinterval(0.0002)
    with tempfile.TemporaryDirectory(prefix="backstay-bench.") as root:
        measure(Path(root), arguments.binary, arguments.scale, parts)


if __name__ == "__main__":
    main()
