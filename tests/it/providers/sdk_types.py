"""Prints a line for each request in a file that does not fit its SDK's type.

The SDKs' own validation lets unknown fields pass, which the servers do not, so this walks the types.
"""

import collections.abc
import json
import sys
import types
import typing

import typing_extensions
from anthropic.types.message_create_params import (
    MessageCreateParamsStreaming as Anthropic,
)
from groq.types.chat.completion_create_params import CompletionCreateParams as Groq
from mistralai.client.models import ChatCompletionStreamRequest as Mistral
from openai.types.chat.completion_create_params import (
    CompletionCreateParamsStreaming as Chat,
)
from openai.types.responses.response_create_params import ResponseCreateParamsStreaming
from openrouter.components import ChatRequest as OpenRouter
from pydantic import BaseModel

TYPES = {
    "anthropic": Anthropic,
    "responses": ResponseCreateParamsStreaming,
    "chat": Chat,
    "groq": Groq,
    "mistral": Mistral,
    "openrouter": OpenRouter,
}
WRAPPERS = (typing.Annotated, typing_extensions.Required, typing_extensions.NotRequired)


def fields_of(kind):
    """Each field's type, and the names of those that are required."""
    if typing_extensions.is_typeddict(kind):
        hints = typing_extensions.get_type_hints(kind, include_extras=True)
        is_required = typing_extensions.Required
        return hints, {name for name, it in hints.items() if typing.get_origin(it) is is_required}
    fields = {field.alias or name: field for name, field in kind.model_fields.items()}
    required = {name for name, field in fields.items() if field.is_required()}
    return {name: field.annotation for name, field in fields.items()}, required


def flaws(value, kind, path):
    while hasattr(kind, "__value__"):
        # An alias, which may have parameters.
        kind = kind.__value__[typing.get_args(kind)] if typing.get_args(kind) else kind.__value__
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if kind in (typing.Any, object):
        return []
    if origin in WRAPPERS:
        return flaws(value, arguments[0], path)
    if origin in (typing.Union, types.UnionType):
        found = [flaws(value, choice, path) for choice in arguments]
        # The choice that fits farthest explains best.
        return min(found, key=lambda it: (len(it), -len("".join(it).split(" ")[0])))
    if origin in (typing.Literal, typing_extensions.Literal):
        return [] if value in arguments else [f"{path} cannot be {value!r}"]
    if origin in (dict, collections.abc.Mapping) and isinstance(value, dict):
        return [
            it for key, item in value.items() for it in flaws(item, arguments[1], f"{path}.{key}")
        ]
    if origin not in (None, dict) and isinstance(value, list):
        return [
            it for at, item in enumerate(value) for it in flaws(item, arguments[0], f"{path}.{at}")
        ]
    is_model = isinstance(kind, type) and origin is None and issubclass(kind, BaseModel)
    if isinstance(value, dict) and (is_model or typing_extensions.is_typeddict(kind)):
        fields, required = fields_of(kind)
        found = [f"{path}.{name} is missing" for name in required - value.keys()]
        for name, item in value.items():
            known = name in fields
            found += (
                flaws(item, fields[name], f"{path}.{name}")
                if known
                else [f"{path}.{name} is no field"]
            )
        return found
    is_plain = kind in (str, int, bool, type(None)) and type(value) is kind
    is_number = kind is float and type(value) in (int, float)
    return [] if is_plain or is_number else [f"{path} is no {getattr(kind, '__name__', kind)}"]


with open(sys.argv[1], encoding="utf-8") as file:
    for number, case in enumerate(json.load(file)):
        if found := flaws(case["body"], TYPES[case["sdk"]], case["sdk"]):
            print(f"{number}: {'; '.join(found)}")
