"""Reads the lines that `backstay exec --json --requests` has printed."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

Event = dict[str, Any]


def read_events(path: Path) -> list[Event]:
    events: list[Event] = []
    # The file is missing if Backstay never started, and its last line is cut if it was killed.
    with suppress(FileNotFoundError, ValueError), path.open("rb") as lines:
        for line in lines:
            events.append(json.loads(line))
    return events


def of_type(events: list[Event], kind: str) -> list[Event]:
    return [event for event in events if event["type"] == kind]


def fields_of(event: Event, *left_out: str) -> Event:
    """Its fields that have a value, but for its type and those named."""
    unwanted = ("type", *left_out)
    return {name: it for name, it in event.items() if name not in unwanted and it is not None}
