"""Adds up a turn's tokens and cost, over all its requests: steps, tasks, summaries and reviews."""

from harbor.models.agent.context import AgentContext, ModelUsage

from .events import Event, of_type


def tokens(requests: list[Event], kind: str) -> int:
    return sum(request["usage"][kind] for request in requests)


def cost(events: list[Event]) -> float | None:
    """In dollars. `None` if a price is unknown, or Backstay was killed before it could say."""
    return next((event["cost"] for event in of_type(events, "turn_finished")), None)


def report_usage(events: list[Event], context: AgentContext) -> None:
    requests = of_type(events, "request")
    context.n_input_tokens = tokens(requests, "input")
    context.n_cache_tokens = tokens(requests, "cached")
    context.n_output_tokens = tokens(requests, "output")
    context.cost_usd = cost(events)
    models = {request["model"] for request in requests}
    context.model_usage = {}
    for model in sorted(models):
        own = [request for request in requests if request["model"] == model]
        context.model_usage[model] = ModelUsage(
            n_input_tokens=tokens(own, "input"),
            n_cache_tokens=tokens(own, "cached"),
            n_output_tokens=tokens(own, "output"),
            # Backstay gives the cost only of the whole turn.
            cost_usd=context.cost_usd if len(models) == 1 else None,
        )
