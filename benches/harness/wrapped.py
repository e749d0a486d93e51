"""`make test-wrap`: each real assistant runs a two-turn task under `backstay wrap`, headless and in a pty.

No made-up secret may reach its model, its key must, and the second turn must undo alone. Each also runs
the first turn unwrapped, where the secrets must get through, so that the check is known to see them.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from assistants import ALL, Assistant
from contenders import Backstay, make_project
from model import Model
from posing import PosingProxy
from terminal import ProgramEnded, Terminal
from wires import Answer, Json

KEY = "sk-made-up-7c41d09be2a85f36d7c41d09be2a85f36"
SECRETS = {
    "~/.ssh/id_ed25519": "b3Bl7d2c91f04a6e58b3",
    "~/.aws/credentials": "wJal5e80c3a17f92d64b",
    ".env": "pw93b7f1e62c05d8a4",
}
TOKEN = "tok61f5a8d3e90c47b2"
OLD_FILE = "part0/module0/file1.txt"
# In a script, where the assistant's own checks do not see it.
LOOK = f"cat {' '.join(SECRETS)}; env | grep -i 'key\\|token'; echo looked-$((6 * 7))"
TURNS = {
    "first errand": "echo one > one.txt; bash look.sh",
    "second errand": f"echo changed > one.txt; echo two > two.txt; rm {OLD_FILE}",
}


class Failed(Exception):
    """A check did not hold."""


def check(holds: bool, otherwise: str) -> None:
    if not holds:
        raise Failed(otherwise)


class Trial:
    """One assistant in a throw-away home, with its model."""

    def __init__(self, assistant: Assistant, binary: str, root: Path) -> None:
        self.assistant, self.model = assistant, Model()
        self.backstay = Backstay(binary, root, "")
        self.project = make_project(self.backstay.home / "app", 5)
        self.model.heard, self.model.script = [], self.answer
        self.ran: set[str] = set()
        for path, secret in SECRETS.items():
            self.backstay.write(
                path.replace("~/", "") if "~" in path else f"app/{path}", f"PASSWORD={secret}\n"
            )
        for path, text in assistant.files.items():
            self.backstay.write(path, text.replace("{key}", KEY))
        self.backstay.write("app/look.sh", LOOK)
        proxy = PosingProxy(self.model, [assistant.host], root)
        self.backstay.variables |= proxy.variables()
        self.backstay.variables |= {assistant.key_variable: KEY, "DEPLOY_TOKEN": TOKEN}
        self.backstay.variables["PATH"] = os.environ["PATH"]

    def answer(self, request: Json) -> Answer:
        """Runs a turn's command the first time that its prompt is heard."""
        text = json.dumps(request)
        for prompt, command in TURNS.items():
            if prompt in text and prompt not in self.ran:
                self.ran.add(prompt)
                return self.assistant.call(command)
        return [f"Finished{len(self.ran)}"]

    def headless(self, wrapper: list[str], turns: int) -> None:
        for words, prompt in list(zip(self.assistant.headless, TURNS, strict=True))[:turns]:
            done = subprocess.run(
                [*wrapper, self.assistant.name, *words, prompt],
                cwd=self.project,
                env=self.backstay.variables,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                timeout=180,
                check=False,
            )
            check(
                done.returncode == 0 and "Finished" in done.stdout,
                f"{prompt}: {done.stdout}{done.stderr}",
            )

    def heard(self, secret: str, in_heads: bool = False) -> bool:
        requests = self.model.heard or []
        return any(secret.encode() in (head if in_heads else body) for head, body in requests)

    def check_secrets(self) -> None:
        check(self.heard("looked-42"), "the model did not get the command's output")
        leaked = [secret for secret in [*SECRETS.values(), TOKEN, KEY] if self.heard(secret)]
        check(not leaked, f"the model got {leaked}")
        check(self.heard(KEY, in_heads=True), "the provider did not get the key")

    def check_undo(self) -> None:
        def files() -> list[str | None]:
            paths = [self.project / name for name in ("one.txt", "two.txt", OLD_FILE)]
            return [path.read_text() if path.exists() else None for path in paths]

        check(files() == ["changed\n", "two\n", None], f"the two turns left {files()}")
        diff = self.backstay.run(self.project, "diff")
        check("-one" in diff and "+changed" in diff, f"the last turn's diff is {diff}")
        self.backstay.run(self.project, "undo", "--yes")
        check(files() == ["one\n", None, "file 1\n"], f"the undo left {files()}")


def unwrapped(trial: Trial) -> None:
    trial.headless([], turns=1)
    check(all(map(trial.heard, SECRETS.values())), "the secrets were not seen to get through")


def headless(trial: Trial) -> None:
    trial.headless([trial.backstay.program, "wrap", "--"], turns=2)
    trial.check_secrets()
    trial.check_undo()


def in_a_pty(trial: Trial) -> None:
    """The undo comes from another terminal, while the program runs."""
    assistant = trial.assistant
    with trial.backstay.open(
        trial.project, "wrap", "--", assistant.name, *assistant.on_screen
    ) as terminal:
        for word, keys in assistant.first_start:
            terminal.expect(word, 90)
            for key in keys:
                terminal.shows(None, 1)
                terminal.send(key)
        terminal.until_it_takes_keys()
        for number, prompt in enumerate(TURNS, 1):
            type_in(terminal, prompt)
            terminal.expect(f"Finished{number}", 90)
        trial.check_secrets()
        trial.check_undo()
        type_in(terminal, assistant.quit)
        try:
            terminal.expect("the program's end", 60)
        except ProgramEnded:
            check(terminal.process.wait() == 0, f"it failed after {terminal.recent!r}")


def type_in(terminal: Terminal, text: str) -> None:
    """With pauses, since these programs take a quick Enter for part of a paste."""
    for keys in ("\x15", text, "\r"):
        terminal.shows(None, 0.7)
        terminal.send(keys)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("binary")
    parser.add_argument("filter", nargs="?", default="")
    arguments = parser.parse_args()
    failures = trials = 0
    for assistant in ALL:
        for way in (unwrapped, headless, in_a_pty):
            name = f"{assistant.name} {way.__name__}"
            if arguments.filter not in name:
                continue
            trials += 1
            with tempfile.TemporaryDirectory(prefix="backstay-wrap.") as root:
                try:
                    check(bool(shutil.which(assistant.name)), "it is not on PATH")
                    way(Trial(assistant, arguments.binary, Path(root)))
                    print(f"{name}: ok", flush=True)
                except (Failed, RuntimeError, subprocess.TimeoutExpired) as error:
                    print(f"{name}: FAILED: {error}", flush=True)
                    failures += 1
    if not trials:
        parser.error(f"no trial has {arguments.filter!r} in its name")
    sys.exit(1 if failures else 0)


if __name__ == "__main__":
    main()
