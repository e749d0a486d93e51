"""The real assistants that `make test-wrap` runs: how a user starts each, and its tool for commands."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field

from wires import Call


@dataclass
class Assistant:
    name: str
    host: str
    key_variable: str
    call: Callable[[str], Call]
    # The words before a prompt: for a first turn, and for one that goes on with it.
    headless: tuple[list[str], list[str]]
    on_screen: list[str]
    # A word of each screen that its first start shows, and the keys that answer it. The last is its composer.
    first_start: list[tuple[str, list[str]]]
    quit: str
    # What its user has in the home folder. `{key}` is filled in.
    files: dict[str, str] = field(default_factory=dict)


ALLOW_BASH = ["--permission-mode", "default", "--allowedTools=Bash"]
SONNET = ["--model", "anthropic/claude-sonnet-4-5"]
# Unwrapped, only `--skip-trust` lets it run headless in a new folder.
FLASH = ["--yolo", "--model", "gemini-2.5-flash"]
GEMINI_SETTINGS = {
    "security": {"auth": {"selectedType": "gemini-api-key"}},
    # Its look for a newer version would bring up a dialog.
    "general": {"enableAutoUpdateNotification": False},
}
UP, DOWN, ENTER = "\x1b[A", "\x1b[B", "\r"

ALL = [
    Assistant(
        name="claude",
        host="api.anthropic.com",
        key_variable="ANTHROPIC_API_KEY",
        call=lambda command: Call("Bash", {"command": command}),
        headless=([*ALLOW_BASH, "-p"], [*ALLOW_BASH, "--continue", "-p"]),
        on_screen=ALLOW_BASH,
        first_start=[("Trust", [DOWN, ENTER]), ("Detected", [UP, ENTER]), ("shortcuts", [])],
        quit="/exit",
        files={".claude.json": json.dumps({"hasCompletedOnboarding": True})},
    ),
    Assistant(
        name="codex",
        host="api.openai.com",
        key_variable="CODEX_API_KEY",
        call=lambda command: Call(
            "exec", {}, f"text(await tools.exec_command({json.dumps({'cmd': command})}))"
        ),
        headless=(["exec"], ["exec", "resume", "--last"]),
        on_screen=[],
        first_start=[("shortcuts", [])],
        quit="/quit",
        # Its screen takes no key from a variable.
        files={".codex/auth.json": json.dumps({"auth_mode": "apikey", "OPENAI_API_KEY": "{key}"})},
    ),
    Assistant(
        name="opencode",
        host="api.anthropic.com",
        key_variable="ANTHROPIC_API_KEY",
        call=lambda command: Call("bash", {"command": command, "description": "Runs a command"}),
        headless=(["run", *SONNET], ["run", *SONNET, "--continue"]),
        on_screen=SONNET,
        first_start=[("anything", [])],
        quit="/exit",
    ),
    Assistant(
        name="gemini",
        host="generativelanguage.googleapis.com",
        key_variable="GEMINI_API_KEY",
        call=lambda command: Call("run_shell_command", {"command": command}),
        headless=([*FLASH, "--skip-trust", "-p"], [*FLASH, "--resume", "latest", "-p"]),
        on_screen=FLASH,
        first_start=[("message", [])],
        quit="/quit",
        files={".gemini/settings.json": json.dumps(GEMINI_SETTINGS)},
    ),
]
