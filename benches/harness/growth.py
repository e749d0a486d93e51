"""`make bench-growth`: whether undo's cost grows faster than the work. It fails if it does."""

import os
import shutil
import sqlite3
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path
from statistics import median

from contenders import Backstay, make_project
from model import Model
from wires import Call

# The cost of a unit of work may rise this much from the smallest case to the largest.
TOLERANCE = 2.0
CALLS = 9

Times = dict[str, float]


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def linked_writes(root: Path, backstay: Backstay, _: Model, writes: int) -> Times:
    """Among 20,000 files that git ignores, each with a second name in the project or outside it."""
    project = make_project(root / "project", 50)
    (project / ".gitignore").write_text("inside\nshared\ntwins\n")
    for name, twins in (("inside", project / "twins"), ("shared", root / "cache")):
        for number in range(20_000):
            file, twin = (top / str(number // 100) / str(number) for top in (project / name, twins))
            if number % 100 == 0:
                file.parent.mkdir(parents=True)
                twin.parent.mkdir(parents=True)
            file.write_text(f"{number}\n")
            os.link(file, twin)
    backstay.set_up([project])
    backstay.run(project, "sandbox", "run", "--", "touch", "first")
    times = {}
    for name in ("inside", "shared"):
        line = f"for ((n = 0; n < {writes}; n++)); do echo >> {name}/$((n / 100))/$n; done"
        call = partial(backstay.run, project, "sandbox", "run", "--", "bash", "-ec", line)
        times[f"the call, links {name}"] = seconds(call)
        times[f"its undo, links {name}"] = seconds(lambda: backstay.run(project, "undo", "--yes"))
        if (project / name / "0/0").read_text() != "0\n":
            raise RuntimeError("undo left a change")
    return times


def database_calls(root: Path, backstay: Backstay, model: Model, megabytes: int) -> Times:
    project = make_project(root / "project", 50)
    (project / ".gitignore").write_text("*.db\n")
    with closing(sqlite3.connect(project / "app.db")) as database, database:
        database.execute("CREATE TABLE notes (body BLOB)")
        for _ in range(megabytes):
            database.execute("INSERT INTO notes VALUES (randomblob(1000000))")
    backstay.set_up([project])
    insert = "sqlite3 app.db 'INSERT INTO notes VALUES (1)'"
    writer = "while :; do echo 'INSERT INTO notes VALUES (1);'; sleep 0.02; done | sqlite3 app.db"
    job = [Call("shell", {"command": writer, "background": True})]
    times = {}
    for name, first, line in (
        ("a call beside it", [], "touch other"),
        ("a call that reads a row", [], "sqlite3 app.db 'SELECT rowid FROM notes LIMIT 1'"),
        ("a call that adds a row", [], insert),
        ("a call while a job adds rows", job, "touch other"),
    ):
        model.play(first + [Call("shell", {"command": line}) for _ in range(CALLS)])
        whole = seconds(lambda: backstay.run(project, "exec", "go"))
        times[name] = median(model.gaps[-5:])
        if line == insert:
            times["ONCE: a whole turn that adds 9 rows"] = whole

    def rows() -> int:
        with closing(sqlite3.connect(project / "app.db")) as database:
            return int(database.execute("SELECT max(rowid) FROM notes").fetchone()[0])

    if rows() <= megabytes + CALLS:
        raise RuntimeError("the calls and the job did not add their rows")
    backstay.run(project, "undo", "--yes")
    backstay.run(project, "undo", "--yes")
    if rows() != megabytes:
        raise RuntimeError("undo left a change")
    return times


def review(root: Path, backstay: Backstay, model: Model, files: int) -> Times:
    project = make_project(root / "project", files)
    backstay.set_up([project])
    line = "git ls-files | xargs sed -i s/file/changed/; seq 4321 > zzz"
    model.play([Call("shell", {"command": line})])
    backstay.run(project, "exec", "go")
    with backstay.open(project, "--continue") as terminal:
        terminal.until_it_takes_keys()
        terminal.shows(None, 2)

        def until(keys: str, text: str) -> float:
            terminal.shows(None, 0.2)
            terminal.send(keys)
            start = time.perf_counter()
            if not terminal.shows(text, 60):
                raise RuntimeError(f"never saw {text} in {terminal.recent!r}")
            return time.perf_counter() - start

        terminal.send("\x15/diff")
        times = {"ONCE: /diff opens": until("\r", "comment")}
        times["the last file's count shows"] = until("\x1b[F", "4321")
        terminal.send("q/undo")
        times["ONCE: /undo's preview opens"] = until("\r", "restores")
    return times


def compare(
    title: str,
    sizes: list[int],
    case: Callable[[Path, Backstay, Model, int], Times],
    is_all_linear: bool = False,
) -> bool:
    """A row may grow with the size if it is marked `ONCE`, and must otherwise stay level."""
    model, columns = Model(), []
    for size in sizes:
        root = Path(tempfile.mkdtemp(prefix="backstay-bench."))
        try:
            columns.append(case(root, Backstay(sys.argv[1], root, model.url), model, size))
        finally:
            shutil.rmtree(root)
    print(f"{title:<44}", *(f"{size:>12,}" for size in sizes))
    passed = True
    for name in columns[0]:
        times = [column[name] for column in columns]
        work = sizes[-1] / sizes[0] if is_all_linear or name.startswith("ONCE") else 1
        # A few milliseconds are noise.
        holds = times[-1] <= times[0] * work * TOLERANCE + 0.03
        cells = (f"{it * 1000:9,.0f} ms" for it in times)
        print(
            f"  {name.removeprefix('ONCE: '):<42}",
            *cells,
            "" if holds else " TOO STEEP",
            flush=True,
        )
        passed &= holds
    return passed


if __name__ == "__main__":
    results = [
        compare(
            "writes to hard-linked files", [1000, 2000, 8000], linked_writes, is_all_linear=True
        ),
        compare("megabytes in an ignored database", [125, 500], database_calls),
        compare("changed files in the review screen", [500, 5000], review),
    ]
    sys.exit(0 if all(results) else 1)
