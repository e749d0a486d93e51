"""The made-up home, project and servers in which one run of a workflow takes place.

    ROOT/home/code/app    the project
    ROOT/srv              what lies on other machines, such as the remote `origin.git`

Both runs of a workflow get a fresh world at the same path, one after the other. So a file that
records its own location, as a virtualenv's scripts do, is the same in both.
"""

import os
import signal
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from string import Template

import machine
from contenders import SYSTEM_PATH
from workflow import FIELD, Workflow

GIT_DATE = "2024-01-02T03:04:05+00:00"
GIT_CONFIG = """\
[user]
\tname = Dev
\temail = dev@example.invalid
[init]
\tdefaultBranch = main
"""
# The folders that `fixtures/toolchains.sh` fills.
HOME_PROGRAMS = [
    ".nvm/versions/node/current/bin",
    ".pyenv/shims",
    ".cargo/bin",
    ".local/share/mise/shims",
    "opt/jdk/bin",
]
PROXY_VARIABLES = ["HTTPS_PROXY", "http_proxy"]
CA_VARIABLES = ["NODE_EXTRA_CA_CERTS", "GIT_SSL_CAINFO", "npm_config_cafile"]
TOOLS = (FIELD / "../../target/tools").resolve()
# No set-up or whole run should come near this; it only keeps a hang from lasting.
PATIENCE_S = 300


class BrokenRun(Exception):
    """The run could not be carried out, so there is nothing to compare."""


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


@dataclass(frozen=True)
class World:
    workflow: Workflow
    root: Path
    host_tmp: Path
    # For what fixtures make once for all workflows.
    shared: Path
    port: int = field(default_factory=free_port)
    job_port: int = field(default_factory=free_port)

    @property
    def home(self) -> Path:
        return self.root / "home"

    @property
    def project(self) -> Path:
        return self.home / "code/app"

    @property
    def variables(self) -> dict[str, str]:
        variables = {
            "HOME": str(self.home),
            "PATH": os.environ.get("BACKSTAY_TEST_PATH", SYSTEM_PATH),
            "LANG": "C.UTF-8",
            "SHELL": "/bin/bash",
            "TERM": "xterm-256color",
            "GIT_AUTHOR_DATE": GIT_DATE,
            "GIT_COMMITTER_DATE": GIT_DATE,
        }
        if self.workflow.has_own_registry:
            variables |= dict.fromkeys(PROXY_VARIABLES, f"http://127.0.0.1:{self.port}")
            variables |= dict.fromkeys(CA_VARIABLES, str(self.root / "srv/roots.crt"))
            # For root, Yarn 1 would otherwise keep its files in /usr/local/share.
            variables["XDG_CACHE_HOME"] = str(self.home / ".cache")
            variables["XDG_DATA_HOME"] = str(self.home / ".local/share")
        elif self.workflow.downloads:
            variables |= machine.network_variables()
        if self.workflow.home_toolchains:
            folders = [str(self.home / folder) for folder in HOME_PROGRAMS]
            variables["PATH"] = ":".join([*folders, variables["PATH"]])
            variables["MISE_OFFLINE"] = "1"
        for name, value in self.workflow.variables.items():
            variables[name] = Template(self.fill(value)).substitute(variables)
        return variables

    @property
    def helper_variables(self) -> dict[str, str]:
        """For fixtures and servers."""
        return self.variables | {
            "FIELD": str(FIELD),
            "SRV": str(self.root / "srv"),
            "SHARED": str(self.shared),
            "PORT": str(self.port),
        }

    def fill(self, text: str) -> str:
        values = {
            "port": self.port,
            "job_port": self.job_port,
            "tmp": self.host_tmp,
            "tools": TOOLS,
        }
        for name, value in values.items():
            text = text.replace("{{" + name + "}}", str(value))
        return text

    def reached(self) -> set[str]:
        """The hosts that `servers/registry.py` was asked for."""
        log = self.root / "srv/reached"
        return set(log.read_text().split()) if log.exists() else set()

    def as_user(self, *words: str) -> list[str]:
        """The command line that runs these words as the made-up user."""
        if not self.workflow.own_account:
            return list(words)
        passwd = str(self.root / "passwd")
        return ["bwrap", "--dev-bind", "/", "/", "--ro-bind", passwd, "/etc/passwd", *words]

    def run(self, words: list[str], variables: dict[str, str]) -> str:
        """Runs a command in the project, which has to succeed."""
        done = subprocess.run(
            self.as_user(*words),
            cwd=self.project,
            env=variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=PATIENCE_S,
            check=False,
        )
        if done.returncode != 0:
            raise BrokenRun(f"{' '.join(words)} failed:\n{done.stdout}{done.stderr}")
        return done.stdout

    def build(self) -> None:
        self.project.mkdir(parents=True)
        (self.root / "srv").mkdir()
        (self.home / ".gitconfig").write_text(GIT_CONFIG)
        account = f"dev:*:{os.getuid()}:{os.getgid()}::{self.home}:/bin/bash\n"
        (self.root / "passwd").write_text(account)
        if self.workflow.downloads and not self.workflow.has_own_registry:
            machine.copy_package_configs(self.home)
        if self.workflow.home_toolchains:
            rustup = {"RUSTUP_PROGRAM": os.environ["BACKSTAY_TEST_RUSTUP"]}
            installer = str(FIELD / "fixtures/toolchains.sh")
            self.run(["bash", "-eu", installer], self.helper_variables | rustup)
        lines = [f'source "$FIELD/fixtures/{name}.sh"' for name in self.workflow.fixtures]
        script = "\n".join([*lines, self.fill(self.workflow.setup)])
        self.run(["bash", "-euc", script], self.helper_variables)

    @contextmanager
    def serving(self) -> Iterator[None]:
        """Keeps the workflow's server running, if it has one."""
        if not self.workflow.server:
            yield
            return
        log = self.root / "server.log"
        with log.open("w") as output:
            server = subprocess.Popen(
                [FIELD / "servers" / self.workflow.server],
                cwd=self.root / "srv",
                env=self.helper_variables,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        try:
            deadline = time.monotonic() + PATIENCE_S
            while not is_listening(self.port):
                if server.poll() is not None or time.monotonic() > deadline:
                    raise BrokenRun(f"the server did not start:\n{log.read_text()}")
                time.sleep(0.02)
            yield
        finally:
            end_group(server)


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def is_running(group: int) -> bool:
    """Whether the process group has a member that is no zombie. A container's init reaps late."""
    for path in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            state, _, its_group, *_ = path.read_bytes().rpartition(b")")[2].split()
            if state != b"Z" and int(its_group) == group:
                return True
    return False


def end_group(leader: subprocess.Popen[bytes]) -> None:
    """Ends a process group as a user would: Ctrl-C, a short wait, and then a kill."""
    with suppress(ProcessLookupError):
        os.killpg(leader.pid, signal.SIGINT)
        deadline = time.monotonic() + 2
        while is_running(leader.pid) and time.monotonic() < deadline:
            time.sleep(0.02)
        os.killpg(leader.pid, signal.SIGKILL)
    leader.wait()
