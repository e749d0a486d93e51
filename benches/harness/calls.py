"""The time of each kind of call: from the end of the model's answer to the end of the next request."""

import functools
from collections.abc import Callable
from pathlib import Path
from statistics import median

from contenders import Backstay, Contender
from model import Model
from wires import Answer, Call, Calls, Json

CALLS = 15
CONFIG = ".config/backstay/config.toml"


def played_ms(
    model: Model,
    project: Path,
    contender: Contender,
    answer: Callable[[str, Json], Answer],
    command: str = "true",
) -> float:
    """`answer` makes the model's answer of a command. The first command proves that they run."""
    proof = project / f"ran-{contender.name}"
    commands = [f"touch {proof.name}", *[command] * CALLS]
    model.play(functools.partial(answer, command) for command in commands)
    contender.run(project, contender.headless, "go")
    if not proof.exists() or len(model.gaps) != len(commands):
        raise RuntimeError(f"{contender.name} did not run its calls")
    proof.unlink()
    return median(model.gaps[1:]) * 1000


def call_ms(model: Model, project: Path, contender: Contender) -> float:
    return played_ms(model, project, contender, contender.call)


def non_ascii_ms(model: Model, project: Path, backstay: Contender) -> float:
    return played_ms(model, project, backstay, backstay.call, "true 'naïve 你好'")


def second_call_ms(model: Model, project: Path, backstay: Contender) -> float:
    """What a second call adds to an answer. With `cd`, it waits for the first."""

    def two(command: str, request: Json) -> Answer:
        return Calls([backstay.call(it, request) for it in ("cd .", command)])

    return played_ms(model, project, backstay, two) - call_ms(model, project, backstay)


def granted_ms(count: int, model: Model, project: Path, backstay: Contender) -> float:
    """The calls take turns to ask for so many folders, which a saved rule allows."""
    folders = [backstay.home / "notes" / str(number) for number in range(count)]
    for folder in folders:
        folder.mkdir(parents=True, exist_ok=True)

    def with_grant(command: str, _: Json) -> Answer:
        folders.append(folders.pop(0))
        line = command if command == "true" else f"touch {folders[0]}/proof && {command}"
        return Call("shell", {"command": line, "needs": {"write": [str(folders[0])]}})

    backstay.write(CONFIG, '[[sandbox.allow]]\nkind = "write"\nunder = "~/notes"\n')
    taken = played_ms(model, project, backstay, with_grant)
    backstay.write(CONFIG, "")
    return taken


def hook_ms(model: Model, project: Path, backstay: Contender) -> float:
    """What a hook that reads its event adds to a call."""
    backstay.write(CONFIG, '[[hooks.after_call]]\ncommand = "read -r event; : > /tmp/heard"\n')
    proof = "test -e /tmp/heard && touch heard"
    model.play(Call("shell", {"command": it}) for it in ("true", proof))
    backstay.run(project, backstay.headless, "go")
    (project / "heard").unlink()
    taken = call_ms(model, project, backstay)
    backstay.write(CONFIG, "")
    return taken - call_ms(model, project, backstay)


def edit_ms(model: Model, project: Path, backstay: Contender) -> float:
    """Of a Python file, for which the benchmark's PATH has no language server."""
    file = project / "edited.py"
    file.write_text("count = 0\n")
    edits = [{"path": file.name, "old": f"= {it}\n", "new": f"= {it + 1}\n"} for it in range(CALLS)]
    model.play(Call("edit_file", edit) for edit in edits)
    backstay.run(project, backstay.headless, "go")
    if file.read_text() != f"count = {CALLS}\n":
        raise RuntimeError(f"{backstay.name} did not make its edits")
    file.unlink()
    return median(model.gaps[1:]) * 1000


# The kinds that only Backstay is timed on.
OWN_KINDS: dict[str, Callable[[Model, Path, Backstay], float]] = {
    "  with non-ASCII text": non_ascii_ms,
    "  as the second of an answer": second_call_ms,
    "  with the last call's grant": functools.partial(granted_ms, 1),
    "  with an earlier call's grant": functools.partial(granted_ms, 2),
    "  with a new grant": functools.partial(granted_ms, CALLS + 1),
    "  as a hook": hook_ms,
    "an edit, with no language server": edit_ms,
}
