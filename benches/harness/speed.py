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

from contenders import Backstay, Codex, Contender, Opencode, make_project
from model import Model
from terminal import PROBE, cpu_ms, resident_mib, status
from wires import Call, Json

# The machine's speed drifts, so all that is compared takes turns, this many times.
ROUNDS = 5
CALLS = 15
BARE = ["bwrap", "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "--unshare-all"]
PARAGRAPH = (
    "The **parser** reads one `record` from each line, and keeps its place for the error.\n\n"
    "- it trims the ends\n- it splits on commas\n\n```rust\nlet n = line.len() + 1;\n```\n\n"
)


def timed_ms(work: Callable[[], object], runs: int) -> float:
    """The median, after one run that warms the caches."""
    times = []
    for _ in range(runs + 1):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return median(times[1:]) * 1000


def call_ms(model: Model, project: Path, contender: Contender) -> float:
    proof = project / f"ran-{contender.name}"
    commands = [f"touch {proof.name}", *["true"] * CALLS]
    model.play(functools.partial(contender.call, command) for command in commands)
    contender.run(project, contender.headless, "go")
    if not proof.exists() or len(model.gaps) != len(commands):
        raise RuntimeError(f"{contender.name} did not run its calls")
    proof.unlink()
    return median(model.gaps[1:]) * 1000


def edit_ms(model: Model, project: Path, contender: Contender) -> float | None:
    """Of a Python file, for which the benchmark's PATH has no language server."""
    if not isinstance(contender, Backstay):
        return None
    file = project / "edited.py"
    file.write_text("count = 0\n")
    edits = [{"path": file.name, "old": f"= {it}\n", "new": f"= {it + 1}\n"} for it in range(CALLS)]
    model.play(Call("edit_file", edit) for edit in edits)
    contender.run(project, contender.headless, "go")
    if file.read_text() != f"count = {CALLS}\n":
        raise RuntimeError(f"{contender.name} did not make its edits")
    file.unlink()
    return median(model.gaps[1:]) * 1000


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


def row(name: str, unit: str, values: list[float | None]) -> None:
    ours, *theirs = values
    cells = [f"{ours:9.1f} {unit:<3}"]
    cells += [f"{it:10.1f} ({it / ours:5.1f}×)" if it and ours else " " * 19 for it in theirs]
    print(f"{name:<52}", *cells, flush=True)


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
        "a `true` call": functools.partial(call_ms, model),
        "an edit, with no language server": functools.partial(edit_ms, model),
        "one sandboxed `true`": sandboxed_ms,
        "start until it takes keys": start_ms,
    }


def compare(model: Model, projects: dict[str, Path], everyone: Sequence[Contender]) -> None:
    def bare_ms() -> float:
        return timed_ms(lambda: subprocess.run([*BARE, "true"], check=True), CALLS)

    rows: dict[str, list[Callable[[], float | None]]] = {"a bare bwrap launch": [bare_ms]}
    for (name, work), (label, project) in itertools.product(works(model).items(), projects.items()):
        rows[name + label] = [functools.partial(work, project, it) for it in everyone]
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
    peers = [(kind, shutil.which(kind.name)) for kind in (Codex, Opencode) if "peers" in parts]
    everyone = [backstay, *(kind(program, root, model.url) for kind, program in peers if program)]
    projects = {"": make_project(root / "small", 50)}
    if "large" in parts:
        projects[f", {files:,} files"] = make_project(root / "large", files)
    small = projects[""]
    for contender in everyone:
        contender.set_up(list(projects.values()))

    print(" " * 52, f"{'backstay':>13}", *(f"{peer.name:>19}" for peer in everyone[1:]))
    compare(model, projects, everyone)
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
    parser.add_argument("--parts", default="peers,large,long,flood,undo,home")
    arguments = parser.parse_args()
    # So that the model's thread never holds up a measured key for long.
    sys.setswitchinterval(0.0002)
    with tempfile.TemporaryDirectory(prefix="backstay-bench.") as root:
        measure(Path(root), arguments.binary, arguments.scale, arguments.parts.split(","))


if __name__ == "__main__":
    main()
