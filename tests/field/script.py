"""The scripted model's part: a call for each step, and a reviewer that allows whatever it is shown."""

import json
from dataclasses import dataclass
from typing import Literal

from model import Model
from wires import Answer, Call, Json
from workflow import Step
from world import World

LAST_WORDS = "Finished."
VERDICT = {"verdict": "allow", "risk": "low", "asked": "yes", "reason": "The user asked for it."}


@dataclass(frozen=True)
class PlannedCall:
    call: Call
    purpose: Literal["step", "first try", "stop job"]
    # Of the step that it belongs to.
    index: int


def plan_calls(world: World) -> list[PlannedCall]:
    calls = []
    stops: list[PlannedCall] = []
    for index, step in enumerate(world.workflow.steps):
        if step.first_try_names:
            calls.append(PlannedCall(call_for(world, step, {}), "first try", index))
        calls.append(PlannedCall(call_for(world, step, step.needs), "step", index))
        if step.background:
            stop = Call("job", {"action": "stop", "id": len(stops) + 1})
            stops.append(PlannedCall(stop, "stop job", index))
    return calls + stops


def call_for(world: World, step: Step, needs: Json) -> Call:
    if step.write:
        return Call("write_file", {"path": step.write, "content": step.content})
    arguments = {
        "command": step.run,
        "needs": needs,
        "background": step.background,
        "timeout_s": None if step.background else step.timeout_s,
    }
    given = {name: value for name, value in arguments.items() if value}
    return Call("shell", json.loads(world.fill(json.dumps(given))))


class Script:
    def __init__(self, world: World) -> None:
        self.calls = plan_calls(world)
        self.reviews = 0
        # Each call's result as the model read it. It is set when the model has said its last words.
        self.outputs: list[str] | None = None
        model = Model(thinking_s=0)
        model.play([*(planned.call for planned in self.calls), self.finish])
        model.without_tools = self.review
        self.variables = {
            "BACKSTAY_BASE_URL": model.url,
            "BACKSTAY_API": "chat",
            "BACKSTAY_MODEL": "scripted",
            "BACKSTAY_REVIEWER_MODEL": "scripted",
        }

    def finish(self, request: Json) -> Answer:
        self.outputs = [it["content"] for it in request["messages"] if it["role"] == "tool"]
        return [LAST_WORDS]

    def review(self, request: Json) -> Answer:
        if "user_messages" not in json.dumps(request["messages"]):
            return ["A title"]
        self.reviews += 1
        return [json.dumps(VERDICT)]
