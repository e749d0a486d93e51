"""A workflow as data, and how the files in `workflows/` are read.

The fields of `Workflow` and `Step` are the keys of those files. In commands, prompts and variables:

    {{port}}        the port of the workflow's `server`, on the host's loopback
    {{job_port}}    a free port for a server that a step starts
    {{tmp}}         a folder of the user's in the host's /tmp
    {{tools}}       the folder into which `scripts/install-missing` puts programs

Each workflow runs twice in a made-up home: in a bare shell, and through `backstay exec` with
default settings, one call a step. The two runs must agree in each step's status, the project's
files and git's state. A workflow also fails on an injection hit, on a word from the sandbox after
a step that succeeded, or on a question. One that opens a `.env`, lends a login or installs git
hooks runs in the TUI, and must ask exactly once.

To add one, add a table to a file in `workflows/`. `scripts/test-field --keep NAME` keeps a
failure's two homes, and `--control NAME` compares two bare runs, to show that it is repeatable.
`--home-toolchains` puts the toolchains where nvm, pyenv, rustup, mise and a tarball would.
"""

import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

FIELD = Path(__file__).resolve().parent


@dataclass(frozen=True)
class Step:
    """One call of the model's. A plain string in a file is a step that has only `run`."""

    run: str = ""
    # In place of `run`: a file that the model's `write_file` fills with `content`.
    write: str = ""
    content: str = ""
    # The status of the bare run: "ok", "exit N" or "timed out".
    status: str = "ok"
    # Texts that the output holds, bare and in the sandbox.
    prints: list[str] = field(default_factory=list)
    # Texts that only the sandbox's result holds, since it names a difference. That is not noise.
    names: list[str] = field(default_factory=list)
    # Secret values that the sandbox's result must not hold.
    hides: list[str] = field(default_factory=list)
    # These three are passed to the `shell` tool.
    needs: dict[str, Any] = field(default_factory=dict)
    background: bool = False
    timeout_s: int = 90
    # If set, the model first tries without `needs`. That call must fail, and name these texts.
    first_try_names: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Workflow:
    name: str
    steps: list[Step]
    # The user's message. Some exits reach the reviewer only if it names them.
    prompt: str = "Do the work."
    # What the user did beforehand: scripts of `fixtures/`, and then `setup`, in the project.
    fixtures: list[str] = field(default_factory=lambda: ["team"])
    setup: str = ""
    # A script of `servers/` that runs on the host meanwhile, and listens on `{{port}}`.
    server: str = ""
    # More of the user's variables. `$NAME` in a value is expanded.
    variables: dict[str, str] = field(default_factory=dict)
    # Whether /etc/passwd has to name the made-up home, because a tool such as ssh ignores $HOME.
    own_account: bool = False
    # Whether Node, Python, Rust, Go and Java lie in the home, as `fixtures/toolchains.sh` puts them.
    home_toolchains: bool = False
    # Whether it installs packages, or uses a tool that only `make test-field` installs.
    downloads: bool = False
    # In "plan" mode the project is compared with how it began, and not with the bare run's.
    mode: Literal["auto", "plan"] = "auto"
    # What its one question is for. Without this, it may ask none.
    question: Literal["", "env", "login", "hooks"] = ""
    # With `registry.py`: the hosts that the bare run reaches, and that the sandbox has to refuse.
    refused: list[str] = field(default_factory=list)
    # Globs of files whose content differs between two bare runs. Names and modes still count.
    varying_content: list[str] = field(default_factory=list)
    # Globs of paths whose very names differ between two bare runs.
    varying_names: list[str] = field(default_factory=list)
    # Paths that the turn's end must list as changed.
    changed: list[str] = field(default_factory=list)
    # Whether `backstay undo` follows, and has to bring back the state from before the turn.
    undo: bool = False

    @property
    def has_own_registry(self) -> bool:
        """Then its server plays every host, and the machine's mirrors are left out."""
        return self.server == "registry.py"


def load_workflows() -> list[Workflow]:
    """Each table of `workflows/FAMILY.toml` is a workflow, named `FAMILY/TABLE`."""
    workflows = []
    for path in sorted(FIELD.glob("workflows/*.toml")):
        for name, table in tomllib.loads(path.read_text()).items():
            steps = [
                Step(run=step) if isinstance(step, str) else Step(**step)
                for step in table.pop("steps")
            ]
            workflows.append(Workflow(name=f"{path.stem}/{name}", steps=steps, **table))
    return workflows
