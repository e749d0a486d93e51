"""The run on a terminal, with a user who allows each question, for the conversation if possible."""

import re
import time
from collections.abc import Callable
from contextlib import suppress

from outcome import Result, Turn, status_of
from screen import Screen
from script import LAST_WORDS, Script
from terminal import ProgramEnded, Terminal
from world import PATIENCE_S, BrokenRun, World

# A dialog shows its keys only once it listens to them.
DIALOG_KEYS = re.compile(r"│ y \w.*", re.DOTALL)
CONVERSATION_KEY = re.compile(r"(│ |   )c \w")
DIALOG_TITLE = re.compile(r"╭ (.*?) ─")
# The guard can still ask after the model's last words.
LINGER_S = 0.6


class User:
    def __init__(self, terminal: Terminal) -> None:
        self.terminal = terminal
        self.screen = Screen()
        self.questions: list[str] = []
        terminal.on_output = self.screen.feed

    def answer_until(self, is_done: Callable[[], bool]) -> None:
        self.wait(lambda: not self.answer() and is_done())

    def answer(self) -> bool:
        """Allows what a dialog asks, and says whether one was open."""
        title = DIALOG_TITLE.search(self.screen.text())
        if title and DIALOG_KEYS.search(self.screen.text()):
            # The rest of this frame may still be on its way.
            self.terminal.shows(None, 0.1)
            keys = "".join(DIALOG_KEYS.findall(self.screen.text()))
            self.questions.append(title[1])
            self.terminal.send("c" if CONVERSATION_KEY.search(keys) else "y")
            self.wait(lambda: not DIALOG_KEYS.search(self.screen.text()))
        return title is not None

    def wait(self, is_done: Callable[[], bool]) -> None:
        deadline = time.monotonic() + PATIENCE_S
        while not is_done():
            if time.monotonic() > deadline:
                raise BrokenRun(f"the turn is stuck at:\n{self.screen.text()}")
            self.terminal.shows(None, 0.02)


def run_attended(world: World, backstay: list[str], script: Script) -> Turn:
    words = world.as_user(*backstay, world.fill(world.workflow.prompt))
    with Terminal(words, world.project, world.variables | script.variables) as terminal:
        user = User(terminal)
        try:
            user.answer_until(lambda: LAST_WORDS in user.screen.text())
            terminal.shows(None, LINGER_S)
            user.answer_until(lambda: True)
        except ProgramEnded as error:
            raise BrokenRun(f"Backstay ended at:\n{user.screen.text()}") from error
        # Leaving a job behind asks once more, which is no question of the workflow's.
        questions = user.questions.copy()
        terminal.submit("/quit")
        with suppress(ProgramEnded):
            user.answer_until(lambda: terminal.process.poll() is not None)
    return Turn([read_result(output) for output in script.outputs or []], questions)


def read_result(output: str) -> Result:
    """The TUI has no stream of events, so the status is read from the text that the model got."""
    status = "ok"
    if exited := re.search(r"^\[exit status (\d+)", output, re.MULTILINE):
        status = status_of(int(exited[1]))
    elif re.search(r"^\[timed out", output, re.MULTILINE):
        status = "timed out"
    elif re.match(r"\[?(refused|not run|denied)", output, re.IGNORECASE):
        status = "refused"
    return Result(status, output, is_hit="Backstay found a possible prompt injection" in output)
