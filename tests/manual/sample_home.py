"""The made-up home in which the manual's examples run. Its project is the guide's, ~/code/ledger."""

import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from contenders import SYSTEM_PATH
from world import GIT_CONFIG, BrokenRun, end_group

PATIENCE_S = 20
FILES = {
    ".gitconfig": GIT_CONFIG,
    "notes/todo.md": "Water the plants.\n",
    "code/ledger/.env": "API_TOKEN=made-up-for-the-manual\n",
    "code/ledger/.gitignore": ".env\n",
    "code/ledger/README.md": "# Ledger\n",
    "code/ledger/ledger/money.py": "def split(cents, people):\n    return [cents // people] * people\n",
}


@dataclass(frozen=True)
class Ran:
    status: int
    # Both streams, in the order in which a terminal would show them.
    output: str


@dataclass(frozen=True)
class SampleHome:
    root: Path

    @property
    def home(self) -> Path:
        return self.root / "home"

    def write(self, name: str, text: str) -> None:
        path = self.home / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")

    def run(self, line: str) -> Ran:
        """Runs a shell line in the project, with the binary under test on the PATH."""
        variables = {
            "HOME": str(self.home),
            "PATH": f"{self.root / 'bin'}:{SYSTEM_PATH}",
            "LANG": "C.UTF-8",
            # Otherwise Backstay would look for a model server on this machine.
            "BACKSTAY_LOCAL_SERVERS": "",
        }
        with subprocess.Popen(
            ["bash", "-c", line],
            cwd=self.home / "code/ledger",
            env=variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        ) as process:
            try:
                output, _ = process.communicate(timeout=PATIENCE_S)
            except subprocess.TimeoutExpired:
                end_group(process)
                raise BrokenRun(f"`{line}` did not end within {PATIENCE_S} s") from None
        return Ran(process.returncode, output.decode(errors="replace"))


@contextmanager
def sample_home() -> Iterator[SampleHome]:
    # As in tests/field: each sandbox replaces /tmp, so a home there would not lie as a user's does.
    parent = os.environ.get("TMPDIR") or ("/var/lib" if os.access("/var/lib", os.W_OK) else None)
    with tempfile.TemporaryDirectory(prefix="backstay-manual.", dir=parent) as root:
        sample = SampleHome(Path(root).resolve())
        (sample.root / "bin").mkdir()
        (sample.root / "bin/backstay").symlink_to(os.environ["BACKSTAY_TEST_BINARY"])
        for name, text in FILES.items():
            sample.write(name, text)
        ran = sample.run("git init -q && git add -A && git commit -qm Start")
        if ran.status != 0:
            raise BrokenRun(f"git could not set up the sample project:\n{ran.output}")
        yield sample
