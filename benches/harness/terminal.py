"""A program on a pseudo-terminal, and what the kernel says of its processes."""

import fcntl
import os
import pty
import select
import signal
import struct
import subprocess
import termios
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Self

# What a terminal answers, so that no program waits for it.
REPLIES = {
    b"\x1b[6n": b"\x1b[1;1R",
    b"\x1b[c": b"\x1b[?62;22c",
    b"\x1b]10;?": b"\x1b]10;rgb:ffff/ffff/ffff\x1b\\",
    b"\x1b]11;?": b"\x1b]11;rgb:0000/0000/0000\x1b\\",
}
# In no text but what is typed.
PROBE = "Ж"


class ProgramEnded(RuntimeError):
    """The program closed its terminal."""


class Terminal:
    def __init__(self, words: list[str], folder: Path, variables: dict[str, str]) -> None:
        self.master, slave = pty.openpty()
        fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("4H", 40, 120, 0, 0))
        # Only the program may show a key.
        modes = termios.tcgetattr(slave)
        modes[3] &= ~termios.ECHO
        termios.tcsetattr(slave, termios.TCSANOW, modes)
        self.recent = b""
        self.on_output: Callable[[bytes], None] = lambda _: None
        self.started = time.perf_counter()
        self.process = subprocess.Popen(
            ["setsid", "--ctty", *words],
            stdin=slave,
            stdout=slave,
            stderr=slave,
            cwd=folder,
            env=variables,
        )
        os.close(slave)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for pid in family(self.process.pid):
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        self.process.wait()
        os.close(self.master)

    def send(self, keys: str) -> None:
        os.write(self.master, keys.encode())

    def shows(self, text: str | None, seconds: float) -> bool:
        """Reads until the text is drawn, or the time is up."""
        deadline, seen = time.perf_counter() + seconds, b""
        while (left := deadline - time.perf_counter()) > 0:
            if not select.select([self.master], [], [], left)[0]:
                break
            try:
                data = os.read(self.master, 1 << 16)
            except OSError as error:
                raise ProgramEnded(f"the program ended after {self.recent!r}") from error
            self.recent, seen = (self.recent + data)[-3000:], seen[-200:] + data
            self.on_output(data)
            for query, reply in REPLIES.items():
                if query in data:
                    os.write(self.master, reply)
            if text and text.encode() in seen:
                return True
        return False

    def expect(self, text: str, seconds: float = 600) -> None:
        if not self.shows(text, seconds):
            raise RuntimeError(f"{text!r} was not drawn after {self.recent!r}")

    def until_it_takes_keys(self) -> float:
        """The seconds from its start until it draws a typed key."""
        for _ in range(4000):
            self.send(PROBE)
            if self.shows(PROBE, 0.025):
                return time.perf_counter() - self.started
        raise RuntimeError(f"it took no key, after {self.recent!r}")

    def submit(self, prompt: str) -> None:
        self.send("\x15" + prompt)
        self.shows(None, 0.05)
        self.send("\r")


def family(pid: int) -> list[int]:
    """The process and all below it."""
    found = [pid]
    with suppress(OSError):
        for task in list(Path(f"/proc/{pid}/task").iterdir()):
            with suppress(OSError):
                for child in (task / "children").read_text().split():
                    found += family(int(child))
    return found


def status(pid: int, key: str) -> int:
    for line in Path(f"/proc/{pid}/status").read_text().splitlines():
        if line.startswith(f"{key}:"):
            return int(line.split()[1])
    return 0


def resident_mib(pid: int) -> float:
    return sum(status(member, "VmRSS") for member in family(pid)) / 1024


def cpu_ms(pid: int) -> float:
    tasks = [task for member in family(pid) for task in Path(f"/proc/{member}/task").iterdir()]
    return sum(int((task / "schedstat").read_text().split()[0]) for task in tasks) / 1e6
