"""The run through `backstay exec --json`, for a workflow that may ask no question."""

import json

from outcome import Result, Turn, status_of
from script import Script
from wires import Json
from world import World


def run_headless(world: World, backstay: list[str], script: Script) -> Turn:
    words = [*backstay, "exec", "--json", world.fill(world.workflow.prompt)]
    events = [
        json.loads(line)
        for line in world.run(words, world.variables | script.variables).split("\n")
        if line
    ]
    # An attachment is a call too, but not one of the model's.
    ours = {it["id"] for it in events if it["type"] == "call" and it["id"].startswith("call_")}
    turn = Turn()
    for event in events:
        if event["type"] == "result" and event["id"] in ours:
            turn.results.append(read_result(event))
        elif event["type"] == "exit" and event["resource"] in world.workflow.refused:
            if not event["allowed"]:
                turn.refused.add(event["resource"])
        elif event["type"] == "exit" and event["judge"] in ("user", "nobody"):
            # Nobody is attached, so what would have been a question shows as a refusal.
            turn.questions.append(f"{event['kind']} {event['resource']}: {event['summary']}")
        elif event["type"] == "turn_finished":
            turn.changed = event["changed"]
    return turn


def read_result(event: Json) -> Result:
    status = event["status"].replace("_", " ")
    if status == "failed" and event["exit_code"]:
        status = status_of(event["exit_code"])
    return Result(status, event["output"], event["blocked"], event["hit"] is not None)
