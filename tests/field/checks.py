"""The checks on steps and questions. Each gives the problems that it found, in words."""

import re
from collections.abc import Iterator

from outcome import Result, Turn
from script import PlannedCall
from workflow import Step, Workflow

# Words by which the sandbox shows, in its own remarks or in a program's complaints.
NOISE = re.compile(
    r"sandbox|\bmask(s|ed)?\b|withheld|\bneeds\.\w|read-only file system|resource busy"
    r"|permission denied|operation not permitted|NODE_OPTIONS",
    re.IGNORECASE,
)


def bare_problems(workflow: Workflow, results: list[Result]) -> Iterator[str]:
    """A problem here lies with the workflow or the machine, and not with Backstay."""
    for step, result in zip(workflow.steps, results, strict=True):
        for fault in unmet(step, result):
            yield describe(f"the bare run of `{title(step)}` {fault}", result)


def turn_problems(
    workflow: Workflow, calls: list[PlannedCall], bare: list[Result], turn: Turn
) -> Iterator[str]:
    allowed = 1 if workflow.question else 0
    if len(turn.questions) != allowed:
        yield "\n".join([f"{len(turn.questions)} questions, not {allowed}", *turn.questions])
    if len(turn.results) != len(calls):
        yield f"{len(turn.results)} results for {len(calls)} calls"
    for planned, result in zip(calls, turn.results, strict=False):
        step = workflow.steps[planned.index]
        faults = [f"showed {secret!r}" for secret in step.hides if secret in result.output]
        if result.is_hit:
            faults.append("got an injection hit")
        if planned.purpose == "step":
            faults += step_faults(step, bare[planned.index], result)
        elif planned.purpose == "first try":
            faults += first_try_faults(step, result)
        if faults:
            yield describe(f"`{title(step)}` {', and '.join(faults)}", result)
    for path in workflow.changed:
        if path not in turn.changed:
            yield f"the turn's end does not list {path} as changed"


def unmet(step: Step, result: Result) -> Iterator[str]:
    if result.status != step.status:
        yield f"gave {result.status}, not {step.status}"
    else:
        yield from (f"did not print {it!r}" for it in step.prints if it not in result.output)


def step_faults(step: Step, bare: Result, result: Result) -> Iterator[str]:
    yield from unmet(step, result)
    yield from (f"did not name {it!r}" for it in step.names if it not in result.output)
    if result.status == "ok" and not step.names:
        noise = noise_words(result) - noise_words(bare)
        if "read" in step.needs:
            # The call asked for a mask to be opened, and may hear what follows from that.
            noise -= {"mask", "masks", "masked"}
        if noise or result.blocked:
            yield f"succeeded with noise ({', '.join(result.blocked or sorted(noise))})"


def first_try_faults(step: Step, result: Result) -> Iterator[str]:
    if result.status == "ok":
        yield "succeeded without its needs"
        return
    for text in step.first_try_names:
        if text not in result.output:
            yield f"failed without its needs, and did not name {text!r}"


def noise_words(result: Result) -> set[str]:
    return {found[0].lower() for found in NOISE.finditer(result.output)}


def title(step: Step) -> str:
    return step.run.strip().split("\n")[0] or f"write {step.write}"


def describe(problem: str, result: Result) -> str:
    return "\n".join([problem, *result.output.strip().split("\n")[-8:]])
