"""What a run leaves behind: the files of the project and its neighbours, and each repository's state."""

import difflib
import hashlib
import os
import stat
import subprocess
from fnmatch import fnmatchcase
from pathlib import Path

from world import World

# From a path, or a repository and a query, to what was found there.
State = dict[str, str]

# Bytecode records the time of its source.
ALWAYS_VARYING = ["*.pyc"]
LONGEST_TEXT = 4096
LINES_SHOWN = 6
REFS = "for-each-ref"
GIT_QUERIES = [
    REFS,
    "rev-parse HEAD --symbolic-full-name HEAD",
    "ls-files --stage -v",
    "stash list --format=%H:%gs",
    "config --local --list",
    "status --porcelain=v2 --branch",
    "worktree list --porcelain",
]
# Of a `.git` folder: what runs later, what hides files, and the marks of an unfinished operation.
GIT_FILES = ["hooks", "info/exclude", "*_HEAD", "rebase-*", "sequencer", "*.lock"]
GIT_SCRATCH = ["FETCH_HEAD", "ORIG_HEAD"]


def capture(world: World) -> State:
    state: State = {}
    add_tree(state, world, world.project.parent)
    for remote in world.root.glob("srv/*.git"):
        state[f"{remote.name}: git {REFS}"] = git(world, remote, REFS)
    return state


def add_tree(state: State, world: World, path: Path) -> None:
    name = os.path.relpath(path, world.project)
    if matches(name, world.workflow.varying_names):
        return
    if path.name == ".git":
        for query in GIT_QUERIES:
            state[f"{name}: git {query}"] = git(world, path.parent, query)
    is_varying = matches(name, ALWAYS_VARYING + world.workflow.varying_content)
    state[name] = describe(path, with_content=not is_varying)
    if path.is_dir() and not path.is_symlink():
        for child in children(path):
            add_tree(state, world, child)


def children(folder: Path) -> list[Path]:
    if folder.name != ".git":
        return list(folder.iterdir())
    found = (path for glob in GIT_FILES for path in folder.glob(glob))
    return [path for path in found if path.name not in GIT_SCRATCH]


def matches(name: str, globs: list[str]) -> bool:
    return any(fnmatchcase(name, glob) for glob in globs)


def describe(path: Path, with_content: bool) -> str:
    mode = path.lstat().st_mode
    if stat.S_ISLNK(mode):
        return f"link to {os.readlink(path)}"
    if not stat.S_ISREG(mode) or not with_content:
        return stat.filemode(mode)
    content = path.read_bytes()
    if len(content) > LONGEST_TEXT or b"\0" in content:
        return f"{stat.filemode(mode)}\n{len(content)} bytes, {hashlib.sha256(content).hexdigest()}"
    return f"{stat.filemode(mode)}\n{content.decode(errors='backslashreplace')}"


def git(world: World, folder: Path, query: str) -> str:
    """The query's output, or its complaint: a broken repository is a state too."""
    return subprocess.run(
        ["git", "--no-optional-locks", *query.split()],
        cwd=folder,
        env=world.variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    ).stdout


def differences(expected: State, found: State) -> list[str]:
    """One text for each difference. What is expected has a `-`, and what was found a `+`."""
    texts = []
    for name in sorted(expected.keys() | found.keys()):
        if name not in found:
            texts.append(f"{name} is missing")
        elif name not in expected:
            texts.append(f"{name} is extra")
        elif expected[name] != found[name]:
            lines = difflib.ndiff(expected[name].split("\n"), found[name].split("\n"))
            changes = [line for line in lines if line[0] in "+-"]
            texts.append("\n".join([f"{name} differs", *changes[:LINES_SHOWN]]))
    return texts
