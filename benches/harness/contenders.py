"""How Backstay and its peers are set up and started, each in a throw-away home."""

import json
import os
import shutil
import subprocess
from abc import ABC, abstractmethod
from pathlib import Path

from terminal import Terminal
from wires import Call, Json

SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"


def git(project: Path, *words: str) -> None:
    settings = ["user.name=Bench", "user.email=bench@example.invalid", "gc.auto=0"]
    options = [word for setting in settings for word in ("-c", setting)]
    subprocess.run(["git", *options, *words], cwd=project, env={"PATH": SYSTEM_PATH}, check=True)


def make_project(path: Path, files: int) -> Path:
    path.mkdir(parents=True)
    for number in range(files):
        folder = path / f"part{number // 2500}" / f"module{number // 50}"
        if number % 50 == 0:
            folder.mkdir(parents=True)
        (folder / f"file{number}.txt").write_text(f"file {number % 1000}\n")
    for words in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "all"]):
        git(path, *words)
    return path


class Contender(ABC):
    name: str
    headless: str
    sandboxed: tuple[str, ...] = ()

    def __init__(self, program: str, root: Path, url: str) -> None:
        self.program, self.url, self.home = program, url, root / f"home-{self.name}"
        self.home.mkdir()
        # The peers' launchers need the user's Node.
        node = Path(shutil.which("node") or "/usr/bin/node").parent
        self.variables = {
            "HOME": str(self.home),
            "PATH": f"{SYSTEM_PATH}:{node}",
            "TERM": "xterm-256color",
            "LANG": "C.UTF-8",
            "SHELL": "/bin/bash",
        }

    @abstractmethod
    def set_up(self, projects: list[Path]) -> None: ...

    @abstractmethod
    def call(self, command: str, request: Json) -> Call: ...

    def write(self, name: str, text: str) -> None:
        (self.home / name).parent.mkdir(parents=True, exist_ok=True)
        (self.home / name).write_text(text)

    def run(self, project: Path, *words: str) -> str:
        done = subprocess.run(
            [self.program, *words],
            cwd=project,
            env=self.variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            check=False,
        )
        if done.returncode != 0:
            raise RuntimeError(f"{self.name} {words} failed: {done.stderr}")
        return done.stdout

    def open(self, project: Path, *words: str) -> Terminal:
        return Terminal([self.program, *words], project, self.variables)

    def size_mib(self) -> float:
        """Of the binary, or of the npm package and the one that holds its platform's binaries."""
        real = Path(self.program).resolve()
        shelf = next((it for it in real.parents if it.name == "node_modules"), None)
        if shelf is None:
            return real.stat().st_size / 2**20
        top = real.relative_to(shelf).parts[0].removesuffix("-ai")
        paths = (path for package in shelf.glob(f"{top}*") for path in package.rglob("*"))
        sizes = {it.st_ino: it.st_size for it in map(os.lstat, paths)}
        return sum(sizes.values()) / 2**20


class Backstay(Contender):
    name, headless, sandboxed = "backstay", "exec", ("sandbox", "run", "--")

    def set_up(self, projects: list[Path]) -> None:
        self.variables |= {
            "BACKSTAY_BASE_URL": self.url,
            "BACKSTAY_API": "chat",
            "BACKSTAY_MODEL": "bench",
            "BACKSTAY_REVIEWER_MODEL": "bench",
        }
        for project in projects:
            self.run(project, "project", "add")

    def call(self, command: str, request: Json) -> Call:
        return Call("shell", {"command": command})


class Codex(Contender):
    name, headless, sandboxed = "codex", "exec", ("sandbox", "--")

    def __init__(self, program: str, root: Path, url: str) -> None:
        """Takes the native binary of an npm package, whose launcher would add Node's start."""
        packages = (it for it in Path(program).resolve().parents if it.name == "@openai")
        native = (it for folder in packages for it in folder.glob("**/vendor/*/bin/codex"))
        super().__init__(str(next(native, program)), root, url)

    def set_up(self, projects: list[Path]) -> None:
        lines = [
            'model = "bench"\nmodel_provider = "bench"\napproval_policy = "never"',
            'sandbox_mode = "workspace-write"\ncheck_for_update_on_startup = false',
            "[analytics]\nenabled = false",
            f'[model_providers.bench]\nname = "bench"\nbase_url = "{self.url}"',
            'wire_api = "responses"',
            *(f'[projects."{project}"]\ntrust_level = "trusted"' for project in projects),
        ]
        self.write(".codex/config.toml", "\n".join(lines))

    def call(self, command: str, request: Json) -> Call:
        if any(tool.get("name") == "exec_command" for tool in request["tools"]):
            return Call("exec_command", {"cmd": command})
        return Call("shell_command", {"command": command})


class Opencode(Contender):
    name, headless = "opencode", "run"

    def set_up(self, projects: list[Path]) -> None:
        provider = {
            "npm": "@ai-sdk/openai-compatible",
            "options": {"baseURL": self.url, "apiKey": "none"},
            "models": {"bench": {}},
        }
        config = {
            "provider": {"bench": provider},
            "model": "bench/bench",
            "autoupdate": False,
            "permission": {"bash": "allow", "doom_loop": "allow"},
        }
        self.write(".config/opencode/opencode.json", json.dumps(config))
        self.variables["OPENCODE_DISABLE_MODELS_FETCH"] = "1"

    def call(self, command: str, request: Json) -> Call:
        return Call("bash", {"command": command, "description": "Runs a command"})
