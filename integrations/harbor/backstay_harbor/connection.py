"""Puts the model, server and key that Harbor has chosen into Backstay's flags and variables."""

from dataclasses import dataclass, field

from harbor.agents.agent_auth_resolution import (
    ModelConnectionSpec,
    ResolvedModelConnection,
)
from harbor.models.model_api_format import ModelApiFormat

# Both programs know these by the same name, and Backstay reads the key from NAME_API_KEY.
PROVIDERS = ("anthropic", "openai", "openrouter", "gemini", "deepseek", "mistral", "xai", "groq")
# These stay the same provider at the address in NAME_BASE_URL, and so keep their protocol.
MOVABLE = ("anthropic", "openai")
PROTOCOLS = {
    ModelApiFormat.OPENAI_CHAT_COMPLETIONS: "chat",
    ModelApiFormat.OPENAI_RESPONSES: "responses",
    ModelApiFormat.ANTHROPIC_MESSAGES: "anthropic",
}
CONNECTION_SPEC = ModelConnectionSpec(supported_api_formats=list(PROTOCOLS))


@dataclass(frozen=True)
class ModelSettings:
    flags: list[str]
    # They hold the key.
    variables: dict[str, str] = field(repr=False)


def model_settings(connection: ResolvedModelConnection) -> ModelSettings:
    if not connection.model_id:
        raise ValueError("name a model, as with --model anthropic/claude-sonnet-5-6")
    provider = connection.provider
    url = connection.user_supplied_base_url
    flags = ["--model", connection.model_id]
    if provider is not None and provider in (MOVABLE if url else PROVIDERS):
        flags += ["--provider", provider]
        prefix = provider.upper()
    elif url:
        prefix = "BACKSTAY"
    else:
        raise ValueError(
            f"Backstay knows no server for the model {connection.model_id}; give --base-url, "
            f"or --model PROVIDER/NAME with one of {', '.join(PROVIDERS)}"
        )
    protocol = connection.model_api_format
    variables = {
        f"{prefix}_API_KEY": connection.api_key,
        f"{prefix}_BASE_URL": url,
        "BACKSTAY_API": PROTOCOLS[protocol] if protocol else None,
    }
    return ModelSettings(flags, {name: value for name, value in variables.items() if value})
