"""What `harbor run --agent-kwarg NAME=VALUE` can set, besides Harbor's own options."""

from pathlib import Path

from harbor.agents.options import InstalledAgentOptions
from pydantic import Field


class Options(InstalledAgentOptions):
    binary: Path | None = Field(
        default=None,
        description="Backstay's binary, a tarball of `make dist`, or a folder of such tarballs.",
    )
    max_steps: int | None = Field(
        default=None, gt=0, description="The most requests to the model for one task."
    )
    max_cost: float | None = Field(
        default=None, gt=0, description="The dollars after which a task makes no more requests."
    )
