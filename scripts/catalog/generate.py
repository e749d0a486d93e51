"""Prints assets/models.tsv, the catalogue of hosted models. `make catalog` runs it.

Prices and windows come from the genai-prices package. It lacks output limits, images, effort
levels and protocols, which come from the data files of the pi-ai package.
"""

import json
import re
import sys
from collections.abc import Iterator
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

from genai_prices.data import providers  # type: ignore[import-not-found]

# Our name for a provider, and its names in genai-prices and in pi-ai.
PROVIDERS = {
    "anthropic": ("anthropic", "anthropic"),
    "openai": ("openai", "openai"),
    "gemini": ("google", "google"),
    "deepseek": ("deepseek", "deepseek"),
    "mistral": ("mistral", "mistral"),
    "groq": ("groq", "groq"),
    "xai": ("x-ai", "xai"),
}
PRICES = {provider.id: provider for provider in providers}
PROTOCOLS = {"anthropic-messages": "anthropic", "openai-responses": "responses"}
NOT_FOR_CODING = re.compile(
    "audio|decision|embed|genie|guard|image|live|moderation|nano-banana|ocr|omni|realtime"
    "|research|robotics|search|transcribe|tts|voice|voxtral|whisper|computer-use|orpheus|:"
)
# Local servers give these names to their own copies, whose windows and prices are not the maker's.
OPEN_COPIES = re.compile("^(gpt-oss|codestral$|deepseek-(r1|v3|chat-v3))")
# pi-ai lists only the levels that differ from these.
USUAL_LEVELS = ["low", "medium", "high"]
LEVELS = ["none", "minimal", *USUAL_LEVELS, "xhigh", "max"]
RATES = ["input_mtok", "output_mtok", "cache_read_mtok", "cache_write_mtok"]
# From this window on, OpenAI keeps the output limit free, so that a prompt has only the rest.
RESERVING_WINDOW = 400_000
COLUMNS = [
    "provider",
    "model",
    "window",
    "output",
    "images",
    "efforts",
    "thinking",
    "protocol",
    "prices",
]


def number(value: Any) -> str:
    return "" if value is None else f"{float(value):g}"


def rate_above(rate: Any, tokens: int) -> Any:
    if not hasattr(rate, "tiers"):
        return rate
    return next((tier.price for tier in reversed(rate.tiers) if tier.start <= tokens), rate.base)


def listed_prices(priced: Any) -> str:
    """Today's prices. Where they change by the hour, the highest, so that a budget holds."""
    today = datetime.now(UTC)
    hours = [priced.get_prices(today.replace(hour=hour, minute=30)) for hour in range(24)]
    price = max(hours, key=lambda price: rate_above(price.input_mtok, 0) or 0)
    rates = [getattr(price, name, None) for name in RATES]
    if rates[0] is None or rates[1] is None:
        return ""
    starts = sorted({0} | {tier.start for rate in rates for tier in getattr(rate, "tiers", [])})
    return " ".join(
        f"{start}:" + "/".join(number(rate_above(rate, start)) for rate in rates)
        for start in starts
    )


def described_prices(described: dict[str, Any]) -> str:
    cost = described["cost"]
    return " ".join(
        f"{tier.get('inputTokensAbove', 0)}:"
        + "/".join(
            number(tier[name] or None) for name in ["input", "output", "cacheRead", "cacheWrite"]
        )
        for tier in [cost, *cost.get("tiers", [])]
        if tier["input"]
    )


def efforts(described: dict[str, Any]) -> str:
    if not described["reasoning"]:
        return "-"
    levels = {level: level for level in USUAL_LEVELS} | described.get("thinkingLevelMap", {})
    taken = {level.lower() for level in levels.values() if level}
    return ",".join(level for level in LEVELS if level in taken)


def thinking(model: str) -> str:
    """Claude decides how long to think from version 4.6 on. Before, it takes a budget."""
    found = re.search(r"claude-(?:[a-z]+-)?(\d)(?:-(\d)\b)?", model)
    if not found:
        return ""
    return "adaptive" if (int(found[1]), int(found[2] or 0)) >= (4, 6) else "budget"


def row(provider: str, model: str, priced: Any, described: dict[str, Any]) -> dict[str, str]:
    # An alias moves to newer models, and genai-prices takes it for the oldest of its family.
    if described and model.endswith("-latest"):
        priced = None
    window: Any = (priced and priced.context_window) or described.get("contextWindow")
    output = described.get("maxTokens")
    protocol = PROTOCOLS.get(described.get("api", ""), "")
    if provider == "openai":
        reasons = described.get("reasoning", bool(re.match(r"gpt-[5-9]|o\d|codex", model)))
        protocol = "responses" if reasons else "chat"
        if reasons and window >= RESERVING_WINDOW:
            window -= output or 128_000
    return {
        "provider": provider,
        "model": model,
        "window": str(window),
        "output": str(output or ""),
        "images": ("yes" if "image" in described["input"] else "no") if described else "",
        "efforts": efforts(described) if described else "",
        "thinking": thinking(model),
        "protocol": protocol,
        "prices": listed_prices(priced) if priced else described_prices(described),
    }


def rows(package: Path) -> Iterator[dict[str, str]]:
    for provider, (in_prices, in_descriptions) in PROVIDERS.items():
        groups = json.loads((package / f"dist/providers/data/{in_descriptions}.json").read_text())
        models = [model for group in groups.values() for model in group.values()]
        described = {model["id"]: model for model in models if model["type"] == "chat"}
        prices = PRICES[in_prices]
        # Google's list also has what its cloud resells.
        own = [it for it in prices.models if provider != "gemini" or it.id.startswith("gemini")]
        current = {it.id: it for it in own if it.context_window and not it.deprecated}
        for model in sorted({*current, *described}):
            if not NOT_FOR_CODING.search(model) and not OPEN_COPIES.match(model):
                priced = current.get(model) or prices.find_model(model)
                yield row(provider, model, priced, described.get(model, {}))
    # A Bedrock profile that keeps to one region costs more than the maker asks.
    for priced in PRICES["aws"].models:
        if priced.id.startswith(("regional.anthropic.", "regional.openai.")):
            yield {"provider": "bedrock", "model": priced.id, "prices": listed_prices(priced)}


def main() -> None:
    package = Path(sys.argv[1])
    descriptions = json.loads((package / "package.json").read_text())["version"]
    print(
        f"# Made by `make catalog` on {datetime.now(UTC):%Y-%m-%d}; do not edit. src/model/catalog.rs explains the columns."
    )
    print(
        f"# Prices and windows: genai-prices {version('genai-prices')}, by Pydantic Services Inc., MIT licence."
    )
    print(
        f"# The rest: pi-ai {descriptions}, by Mario Zechner, MIT licence, which draws on models.dev, MIT licence."
    )
    print("# " + "\t".join(COLUMNS))
    for found in rows(package):
        print("\t".join(found.get(column, "") for column in COLUMNS))


if __name__ == "__main__":
    main()
