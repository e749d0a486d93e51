"""What a run reports, in the same form whether it was bare, through `exec` or on a terminal."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Result:
    """Of one step or call."""

    # "ok", "exit N", "timed out", or one of Backstay's other statuses, such as "refused".
    status: str
    output: str
    blocked: list[str] = field(default_factory=list)
    is_hit: bool = False


def status_of(exit_code: int) -> str:
    return f"exit {exit_code}" if exit_code else "ok"


@dataclass
class Turn:
    """Of the run through Backstay."""

    results: list[Result] = field(default_factory=list)
    questions: list[str] = field(default_factory=list)
    # Only `exec` tells these two. The first holds those of the workflow's `refused` that were.
    refused: set[str] = field(default_factory=set)
    changed: list[str] = field(default_factory=list)
