"""The agent that Harbor drives. It installs Backstay in a task's container, runs one turn there in
the `disposable` profile, and reports what that turn did and cost.

Harbor puts the variables of a command on Docker's command line, where `ps` shows them. So the key
goes in as a private file, which `turn.sh` deletes before Backstay starts.
"""

import asyncio
import json
import shlex
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from harbor.agents.agent_auth_resolution import (
    ResolvedModelConnection,
    require_api_key_for_default_endpoint,
)
from harbor.agents.capabilities import AgentCapabilities
from harbor.agents.installed.base import BaseInstalledAgent
from harbor.environments.base import BaseEnvironment
from harbor.models.agent.context import AgentContext
from harbor.models.task.config import MCPServerConfig
from harbor.models.trajectories import Agent

from .binary import binary_for, checked_source
from .connection import CONNECTION_SPEC, model_settings
from .errors import ERROR_PATTERNS
from .events import read_events
from .options import Options
from .trajectory import trajectory_of
from .usage import report_usage

# In the task's container.
BINARY = "/usr/local/bin/backstay"
TURN_FOLDER = "/installed-agent/backstay"
CONFIG_FOLDER = '"${XDG_CONFIG_HOME:-$HOME/.config}/backstay"'
HAS_CERTIFICATES = "test -s /etc/ssl/certs/ca-certificates.crt -o -s /etc/pki/tls/cert.pem"


class Backstay(BaseInstalledAgent):
    capabilities = AgentCapabilities(
        atif=True,
        base_url=True,
        mcp_servers=True,
        native_config=True,
        reasoning_effort=True,
        skills=True,
    )
    options_model = Options
    options: Options
    MODEL_CONNECTION = CONNECTION_SPEC
    ERROR_PATTERNS = ERROR_PATTERNS

    @staticmethod
    def name() -> str:
        return "backstay"

    def get_version_command(self) -> str:
        return "backstay --version"

    def parse_version(self, stdout: str) -> str:
        return stdout.split()[-1]

    @classmethod
    def preflight(
        cls, kwargs: dict[str, Any] | None = None, env: Mapping[str, str] | None = None
    ) -> None:
        """Harbor calls this and the next before it starts any container."""
        options = cls.parse_options(kwargs, env)
        assert isinstance(options, Options)
        if options.version is not None:
            raise ValueError("Backstay is not fetched by version; name its build with `binary`")
        if options.config is not None and not str(options.config).endswith(".toml"):
            raise ValueError("set `config` to the path of a .toml file, as Backstay's config is")
        if not options.skip_install:
            checked_source(options.binary)

    @classmethod
    def check_model_credentials(cls, connection: ResolvedModelConnection, **_: Any) -> None:
        model_settings(connection)
        require_api_key_for_default_endpoint(connection, cls.name())

    async def install(self, environment: BaseEnvironment) -> None:
        await self.ensure_system_dependencies(environment, ("bash",))
        # Harbor would otherwise run the package manager even in an image that has them.
        if (await environment.exec(HAS_CERTIFICATES)).return_code != 0:
            await self.ensure_system_dependencies(environment, ("ca_certificates",))
        asked = await self.exec_as_root(environment, "mkdir -p /usr/local/bin && uname -m")
        machine = asked.stdout.split()[-1]
        source = checked_source(self.options.binary)
        with tempfile.TemporaryDirectory() as scratch:
            binary = await asyncio.to_thread(binary_for, machine, source, Path(scratch))
            await environment.upload_file(binary.resolve(), BINARY)
        # A binary that does not suit the image then fails the set-up, and is not scored.
        await self.exec_as_root(environment, f"chmod 755 {BINARY} && backstay --version")

    async def configure(self, environment: BaseEnvironment) -> None:
        lines = [f"mkdir -p {CONFIG_FOLDER}"]
        if isinstance(self.config_source, Path):
            await self.upload_private(environment, {"config.toml": self.config_source.read_text()})
            lines.append(f"mv {TURN_FOLDER}/config.toml {CONFIG_FOLDER}/")
            lines.append("backstay config get >/dev/null")
        if self.skills_dir:
            lines.append(f"cp -R {shlex.quote(self.skills_dir)}/. {CONFIG_FOLDER}/skills")
        lines += [shlex.join(adding_command(server)) for server in self.mcp_servers]
        await self.exec_as_agent(environment, " && ".join(lines))

    async def run(
        self, instruction: str, environment: BaseEnvironment, context: AgentContext
    ) -> None:
        model = model_settings(self.model_connection)
        prompt = self.render_instruction(instruction)
        exports = (f"export {name}={shlex.quote(it)}\n" for name, it in model.variables.items())
        files = {
            "turn.sh": Path(__file__).with_name("turn.sh").read_text(),
            # `exec` would take a first word such as /out for a slash command.
            "prompt": f"Task: {prompt}" if prompt.lstrip().startswith("/") else prompt,
            "variables": "".join(exports),
        }
        await self.upload_private(environment, files)
        script = ["bash", f"{TURN_FOLDER}/turn.sh"]
        arguments = ["run", str(self.environment_logs_dir), *model.flags, *self.option_flags()]
        try:
            await self.exec_as_agent(environment, shlex.join(script + arguments))
        except asyncio.CancelledError:
            # At a task's time limit Harbor only stops waiting. Backstay would go on spending, and
            # change files under the verifier.
            await environment.exec(shlex.join([*script, "stop"]), timeout_sec=30)
            raise

    def populate_context_post_run(self, context: AgentContext) -> None:
        events = read_events(self.logs_dir / "events.jsonl")
        report_usage(events, context)
        agent = Agent(
            name=self.name(),
            version=self.version() or "unknown",
            model_name=self.model_connection.model_id,
        )
        if trajectory := trajectory_of(events, agent):
            text = json.dumps(trajectory.to_json_dict(), indent=2)
            (self.logs_dir / "trajectory.json").write_text(text)

    def option_flags(self) -> list[str]:
        values = {
            "--effort": self.options.reasoning_effort,
            "--max-steps": self.options.max_steps,
            "--max-cost": self.options.max_cost,
        }
        return [f"{flag}={value}" for flag, value in values.items() if value is not None]

    async def upload_private(self, environment: BaseEnvironment, files: dict[str, str]) -> None:
        """Puts these texts, by name, into a folder that only the agent's user can open."""
        # The image can name a user of whom Harbor does not know.
        user = (await self.exec_as_agent(environment, "id -u")).stdout.split()[-1]
        await self.exec_as_root(environment, f"mkdir -p -m 700 {TURN_FOLDER}")
        with tempfile.TemporaryDirectory() as scratch:
            for name, text in files.items():
                Path(scratch, name).write_text(text, encoding="utf-8")
            await environment.upload_dir(scratch, TURN_FOLDER)
        await self.exec_as_root(environment, f"chown -R {int(user)} {TURN_FOLDER}")


def adding_command(server: MCPServerConfig) -> list[str]:
    add = ["backstay", "mcp", "add", server.name]
    if server.transport == "stdio" and server.command:
        return [*add, "--", server.command, *server.args]
    if server.transport == "streamable-http" and server.url:
        return [*add, server.url]
    raise ValueError(
        f"the MCP server {server.name} uses {server.transport}, "
        "and Backstay speaks only stdio and streamable-http"
    )
