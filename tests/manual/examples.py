"""Puts the manual's examples to the binary: `console` sessions, `toml` settings and `yaml` policies."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePath

from pages import Excerpt, Finding, Page
from sample_home import SampleHome, sample_home

CONFIG_FOLDER = PurePath(".config/backstay")
FILE_COMMENT = re.compile(r"# ~/\.config/backstay/(\S+)\n")
# The first two commands write the config, and then warn of anything that keeps it from loading.
# That includes key bindings and themes, which `config get` does not look at.
LOADERS = {
    "": "backstay config set undo.days 30",
    "themes": "backstay config set terminal.theme {name}",
    "profiles": "backstay --profile {name} config get >/dev/null",
}


@dataclass
class Exchange:
    """One `$ ` line of a `console` block, and the output that the page shows for it."""

    line: int
    command: str
    shown: list[str]


def exchanges_of(block: Excerpt) -> list[Exchange]:
    exchanges = []
    for line, text in enumerate(block.text.splitlines(), block.line):
        if text.startswith("$ "):
            exchanges.append(Exchange(line, text.removeprefix("$ "), []))
        else:
            exchanges[-1].shown.append(text)
    return exchanges


def is_shown(output: str, shown: list[str]) -> bool:
    """A `…` stands for any part of a line, or alone on its line for any number of lines."""
    pattern = ""
    for line in shown:
        if line == "…":
            pattern += r"(?:.*\n)*"
        else:
            pattern += ".*".join(map(re.escape, line.split("…"))) + r"\n"
    printed = "".join(line.rstrip() + "\n" for line in output.splitlines())
    return re.fullmatch(pattern, printed) is not None


def check_sessions(page: Page) -> Iterator[Finding]:
    """A page's commands run in order in one home, as they would for a reader who follows along."""
    exchanges = []
    for block in page.blocks("console"):
        if block.text.startswith("$ "):
            exchanges += exchanges_of(block)
        else:
            yield Finding(block.line, "a console block must start with `$ `")
    if not exchanges:
        return
    with sample_home() as sample:
        # The guide shows this step, and the other pages take it for granted.
        if not any(it.command == "backstay project add" for it in exchanges):
            sample.run("backstay project add")
        for exchange in exchanges:
            ran = sample.run(exchange.command)
            if not is_shown(ran.output, exchange.shown):
                yield Finding(exchange.line, f"`{exchange.command}` printed:\n{ran.output}")
            elif ran.status != 0 and not exchange.shown:
                yield Finding(exchange.line, f"`{exchange.command}` exited {ran.status}")


def check_settings(page: Page) -> Iterator[Finding]:
    """A `toml` block is config.toml, unless its first line is a comment that names another file."""
    for block in page.blocks("toml"):
        comment = FILE_COMMENT.match(block.text)
        file = PurePath(comment[1] if comment else "config.toml")
        with sample_home() as sample:
            sample.write(str(CONFIG_FOLDER / file), block.text)
            ran = sample.run(LOADERS[file.parent.name].format(name=file.stem))
        if ran.status != 0 or ran.output:
            yield Finding(block.line, f"this is not accepted as {file}:\n{ran.output}")


def check_policies(page: Page) -> Iterator[Finding]:
    for block in page.blocks("yaml"):
        with sample_home() as sample:
            write_policy(sample, block.text)
            ran = sample.run("backstay sandbox validate policy.yaml")
        if ran.status != 0:
            yield Finding(block.line, f"this is not accepted as a policy:\n{ran.output}")


def write_policy(sample: SampleHome, text: str) -> None:
    sample.write("code/ledger/policy.yaml", text)
    # The file that the manual's example extends.
    sample.write("code/ledger/base.yaml", 'api_version: "assay/v1"\n')
