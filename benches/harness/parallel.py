"""`make soak`, second part: eight conversations in eight worktrees, and turns of eight writing tasks.

Every writer signs what it writes, so a line that is lost, or lies with another writer, is seen.
"""

import argparse
import json
import random
import re
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from contenders import Backstay, git, make_project
from model import Model
from wires import Answer, Call, Calls, Json

WRITERS = range(8)
# Each writer has a line of this file, far enough from the next for a merge.
SHARED = "".join(f"line {writer}:\n" + "gap\n" * 4 for writer in WRITERS)


def expect(what: str, found: object, wanted: object) -> None:
    if found != wanted:
        sys.exit(f"{what}: found {found!r}, and not {wanted!r}")


def work(writer: int, turn: int) -> list[Call]:
    """Writes with a command and with a file tool, removes a file, and signs its line of the shared one."""
    mark = f"w{writer}t{turn}"
    pause = f"sleep 0.0{random.Random(mark).randrange(10)}"
    return [
        Call("shell", {"command": f"{pause}; echo {mark} >> log{writer}; rm -f last{writer}-*"}),
        Call("write_file", {"path": f"last{writer}-{turn}", "content": mark}),
        Call("shell", {"command": f"sed -i '/^line {writer}:/s/$/ {mark}/' shared.txt; {pause}"}),
    ]


def wanted_files(writers: list[int], turns: int) -> dict[str, str]:
    files = {"shared.txt": SHARED}
    for writer in writers:
        marks = [f"w{writer}t{turn}" for turn in range(turns)]
        files[f"log{writer}"] = "".join(f"{mark}\n" for mark in marks)
        files[f"last{writer}-{turns - 1}"] = marks[-1]
        start = f"line {writer}:"
        files["shared.txt"] = files["shared.txt"].replace(start, " ".join([start, *marks]))
    return files


def files_in(folder: Path) -> dict[str, str]:
    return {
        it.name: it.read_text() for it in folder.iterdir() if it.is_file() and it.name != ".git"
    }


def answer(request: Json) -> Answer:
    """The last prompt says who works, and the results since then say how far they are."""
    messages = request["messages"]
    order = re.compile(r"^(work|share|clash) (\d+) (\d+)$", re.MULTILINE)
    prompts = [
        (at, order.search(str(it["content"])))
        for at, it in enumerate(messages)
        if it["role"] == "user"
    ]
    at, found = next((at, found) for at, found in reversed(prompts) if found)
    kind, writer, turn = found[1], int(found[2]), int(found[3])
    done = sum(message["role"] == "tool" for message in messages[at:])
    if kind == "share":
        verb = "clash" if writer else "work"
        tasks = [Call("task", {"prompt": f"{verb} {each} {turn}"}) for each in WRITERS]
        return ["Done."] if done else Calls(tasks)
    clash = [Call("shell", {"command": f"echo w{writer}t{turn} > clash.txt; sleep 2"})]
    calls = work(writer, turn) if kind == "work" else clash
    return calls[done] if done < len(calls) else [f"Report of w{writer}t{turn}."]


class Soak:
    def __init__(self, root: Path, binary: str) -> None:
        model = Model(0.01)
        model.script = answer
        self.backstay = Backstay(binary, root, model.url)
        self.backstay.write(".gitconfig", "[user]\nname = Bench\nemail = bench@example.invalid\n")
        self.backstay.write(".config/backstay/config.toml", "tools.parallel_tasks = 8\n")
        self.root = root

    def project(self, name: str) -> Path:
        project = make_project(self.root / name, 50)
        (project / "shared.txt").write_text(SHARED)
        git(project, "add", "-A")
        git(project, "commit", "-qm", "shared")
        self.backstay.set_up([project])
        return project

    def worktrees(self, turns: int) -> None:
        project = self.project("trees")

        def converse(writer: int) -> None:
            def run(*words: str) -> str:
                return self.backstay.run(project, "--worktree", f"w{writer}", *words)

            top = self.root / f"trees.worktrees/w{writer}"
            for turn in range(turns):
                run(*(["--continue"] if turn else []), "exec", f"work {writer} {turn}")
                expect(f"worktree {writer}", files_in(top), wanted_files([writer], turn + 1))
                if turn % 3 == 2:
                    run("undo", "--yes")
                    expect(
                        f"worktree {writer}, undone", files_in(top), wanted_files([writer], turn)
                    )
                    run("redo", "--yes")
            expect(
                f"the writers in diff {writer}",
                set(re.findall(r"w(\d)t", run("diff", "--all"))),
                {str(writer)},
            )

        with ThreadPoolExecutor(len(WRITERS)) as pool:
            list(pool.map(converse, WRITERS))
        expect("the main checkout", files_in(project), wanted_files([], turns))
        for writer in WRITERS:
            self.backstay.run(project, "worktree", "merge", f"w{writer}")
        expect("the merged checkout", files_in(project), wanted_files(list(WRITERS), turns))
        print(f"8 conversations in 8 worktrees, {turns} turns each, then merged: nothing lost")

    def turn_of_tasks(self, project: Path, prompt: str) -> dict[str, str]:
        """Gives each task's result, by the mark of its writer."""
        events = map(json.loads, self.backstay.run(project, "exec", "--json", prompt).splitlines())
        marks: dict[str, str] = {}
        results = {}
        for event in events:
            if event["type"] == "call" and event["tool"] == "task":
                marks[event["id"]] = "w{}t{}".format(*event["arguments"]["prompt"].split()[1:])
            elif event["type"] == "call":
                signed = set(re.findall(r"w\dt\d+", json.dumps(event["arguments"])))
                expect("the task of a call", signed - {marks[event["task"]]}, set())
            elif event["type"] == "result" and event["id"] in marks:
                results[marks[event["id"]]] = event["output"]
        expect("the reports", [mark in said for mark, said in results.items()], [True] * 8)
        return results

    def tasks(self, turns: int) -> None:
        project = self.project("tasks")
        for turn in range(turns):
            self.turn_of_tasks(project, f"share 0 {turn}")
            expect(f"turn {turn}", files_in(project), wanted_files(list(WRITERS), turn + 1))
            if turn % 3 == 2:
                self.backstay.run(project, "undo", "--yes")
                expect(f"turn {turn}, undone", files_in(project), wanted_files(list(WRITERS), turn))
                self.backstay.run(project, "redo", "--yes")
        results = self.turn_of_tasks(project, f"share 1 {turns}")
        kept = self.backstay.home.glob(".local/share/backstay/**/unmerged-*/**/clash.txt")
        versions = sorted(file.read_text().strip() for file in [project / "clash.txt", *kept])
        expect("the versions of a file that all wrote", versions, sorted(results))
        print(f"{turns} turns of 8 writing tasks, and one in which all clash: nothing lost")


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("binary")
    parser.add_argument("--turns", type=int, default=30)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="backstay-soak.") as root:
        soak = Soak(Path(root), arguments.binary)
        soak.worktrees(arguments.turns)
        soak.tasks(arguments.turns)


if __name__ == "__main__":
    main()
