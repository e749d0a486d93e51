"""Turns a turn's events into a trajectory in ATIF, Harbor's Agent Trajectory Interchange Format.

    turn_started            the user's step
    request, for a step     an agent's step, with the texts, calls and results that follow from it
    call, within a task     a step in that task's own trajectory, which is embedded
    any other call          a step with no request: Backstay made it, as for a hook or an attachment
    exit                    `extra.exits` of its call

Calls run side by side, so an event finds its step by the call's id and not by its place.
"""

from dataclasses import dataclass

from harbor.models.trajectories import (
    Agent,
    FinalMetrics,
    Metrics,
    Observation,
    ObservationResult,
    Step,
    SubagentTrajectoryRef,
    ToolCall,
    Trajectory,
)

from .events import Event, fields_of, of_type
from .usage import cost, tokens

NOTES = (
    "The totals also count the requests of tasks, summaries and reviews, which have no step. "
    "A task's trajectory has its calls, and not its words."
)


def trajectory_of(events: list[Event], agent: Agent) -> Trajectory | None:
    """`None` if the turn never started."""
    started = of_type(events, "turn_started")
    if not started:
        return None
    builder = Builder(started[0]["prompt"], agent)
    for event in events:
        builder.add(event)
    requests = of_type(events, "request")
    finished = of_type(events, "turn_finished")
    return Trajectory(
        session_id=started[0]["conversation"],
        agent=agent,
        steps=builder.steps,
        subagent_trajectories=builder.tasks or None,
        notes=NOTES,
        final_metrics=FinalMetrics(
            total_prompt_tokens=tokens(requests, "input"),
            total_completion_tokens=tokens(requests, "output"),
            total_cached_tokens=tokens(requests, "cached"),
            total_cost_usd=cost(events),
            total_steps=len(builder.steps),
        ),
        extra={
            "outcome": finished[0]["outcome"] if finished else "killed",
            "notices": [event["text"] for event in of_type(events, "notice")],
            "errors": [event["message"] for event in of_type(events, "error")],
        },
    )


@dataclass
class OpenCall:
    """A call that has no result yet."""

    call: ToolCall
    step: Step
    # Set once a call is made within it.
    task: Trajectory | None = None


class Builder:
    def __init__(self, prompt: str, agent: Agent) -> None:
        self.agent = agent
        self.steps = [Step(step_id=1, source="user", message=prompt)]
        self.tasks: list[Trajectory] = []
        # By the call's id: the step that asked for it, and then the call itself.
        self.asked: dict[str, Step] = {}
        self.open: dict[str, OpenCall] = {}

    def add(self, event: Event) -> None:
        match event["type"]:
            case "request" if event["purpose"] == "step":
                self.add_request(event)
            case "text":
                self.add_text(event["text"])
            case "call":
                self.add_call(event)
            case "exit" if event["id"] in self.open:
                call = self.open[event["id"]].call
                call.extra = call.extra or {"exits": []}
                call.extra["exits"].append(fields_of(event, "id"))
            case "result" if event["id"] in self.open:
                self.add_result(event)

    def add_request(self, request: Event) -> None:
        usage = request["usage"]
        step = append_step(self.steps, requests=1)
        step.timestamp = request["time"]
        step.model_name = request["model"]
        step.reasoning_content = request["reasoning"] or None
        step.metrics = Metrics(
            prompt_tokens=usage["input"],
            completion_tokens=usage["output"],
            cached_tokens=usage["cached"],
            extra={"cache_written_tokens": usage["cache_written"]},
        )
        self.asked = dict.fromkeys(request["calls"], step)

    def add_text(self, text: str) -> None:
        step = self.steps[-1]
        # A reply's texts come right after its request, so any other text is Backstay's own.
        if step.source != "agent" or step.tool_calls:
            step = append_step(self.steps, requests=0)
        step.message = f"{step.message}\n\n{text}" if step.message else text

    def add_call(self, event: Event) -> None:
        if event["task"] in self.open:
            step = append_step(self.task_of(self.open[event["task"]]).steps, requests=None)
        elif event["id"] in self.asked:
            step = self.asked.pop(event["id"])
        else:
            step = append_step(self.steps, requests=0)
        arguments = event["arguments"]
        call = ToolCall(
            tool_call_id=event["id"],
            function_name=event["tool"],
            # ATIF takes only an object, and a model can write anything.
            arguments=arguments if isinstance(arguments, dict) else {"input": arguments},
        )
        step.tool_calls = [*(step.tool_calls or []), call]
        self.open[event["id"]] = OpenCall(call, step)

    def add_result(self, event: Event) -> None:
        ended = self.open.pop(event["id"])
        result = ObservationResult(
            source_call_id=event["id"],
            content=event["output"],
            extra=fields_of(event, "id", "output"),
        )
        if ended.task:
            reference = SubagentTrajectoryRef(trajectory_id=ended.task.trajectory_id)
            result.subagent_trajectory_ref = [reference]
        ended.step.observation = ended.step.observation or Observation(results=[])
        ended.step.observation.results.append(result)

    def task_of(self, parent: OpenCall) -> Trajectory:
        if parent.task is None:
            prompt = str(parent.call.arguments.get("prompt", ""))
            parent.task = Trajectory(
                trajectory_id=f"task-{len(self.tasks) + 1}",
                agent=self.agent,
                steps=[Step(step_id=1, source="user", message=prompt)],
            )
            self.tasks.append(parent.task)
        return parent.task


def append_step(steps: list[Step], requests: int | None) -> Step:
    """`requests` is how many requests to the model the step stands for, if that is known."""
    step = Step(step_id=len(steps) + 1, source="agent", message="", llm_call_count=requests)
    steps.append(step)
    return step
