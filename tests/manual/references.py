"""Checks that what the manual names exists: subcommands, flags, config keys, files and headings."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from pages import Excerpt, Finding, Page
from sample_home import SampleHome, sample_home
from world import BrokenRun

# Flags of other programs, which the manual names without their program.
FOREIGN_FLAGS = {"--permission"}
FILE_ENDINGS = (".db", ".json", ".md", ".rs", ".toml")

FLAG_IN_HELP = re.compile(r"^ {2,6}(?:(-\w)(?:, )?)?(--[\w-]+)?( <)?", re.MULTILINE)
INVOCATION = re.compile(r"(?<![\w./-])backstay +([^|;&#<>]*)")
WORD = re.compile(r""""[^"]*"|'[^']*'|[^\s\[\]]+""")
CONFIG_KEY = re.compile(r"\[*([a-z]+(?:\.[a-z_]+)+)\]*(?: = .*)?")


@dataclass(frozen=True)
class Command:
    """What `--help` says of a command."""

    name: str
    subcommands: dict[str, "Command"]
    # For each flag, whether it takes a value.
    flags: dict[str, bool]

    def all_flags(self) -> set[str]:
        return set(self.flags).union(*(it.all_flags() for it in self.subcommands.values()))


def read_command(sample: SampleHome, name: str) -> Command:
    ran = sample.run(f"{name} --help")
    if ran.status != 0:
        raise BrokenRun(f"`{name} --help` failed:\n{ran.output}")
    listing = ran.output.partition("\nCommands:\n")[2].partition("\n\n")[0]
    subcommands = {
        word: read_command(sample, f"{name} {word}")
        for word in re.findall(r"^  ([a-z-]+)", listing, re.MULTILINE)
        if word != "help"
    }
    flags: dict[str, bool] = {}
    for short, long, value in FLAG_IN_HELP.findall(ran.output):
        flags |= {flag: bool(value) for flag in (short, long) if flag}
    return Command(name, subcommands, flags)


def mistake_in(arguments: str, command: Command) -> str | None:
    """Follows the words after `backstay` down its subcommands. A word in capitals is a placeholder."""
    words = iter(WORD.findall(arguments))
    for word in words:
        if word == "--":
            break
        if re.match(r"--?[a-zA-Z]", word):
            flag, equals, _ = word.partition("=")
            if flag not in command.flags:
                return f"`{command.name}` has no flag {flag}"
            if command.flags[flag] and not equals:
                next(words, None)
        elif word in command.subcommands:
            command = command.subcommands[word]
        elif command.subcommands and re.fullmatch(r"[a-z-]+", word):
            return f"`{command.name}` has no subcommand {word}"
    return None


def shell_lines(page: Page) -> Iterator[Excerpt]:
    for block in page.blocks("sh", "console"):
        is_session = block.text.startswith("$ ")
        for line, text in enumerate(block.text.splitlines(), block.line):
            if text.startswith("$ ") or not is_session:
                yield Excerpt(line, text)


class Names:
    """The subcommands, flags and config keys that the binary has."""

    def __init__(self) -> None:
        with sample_home() as sample:
            self.backstay = read_command(sample, "backstay")
            config = sample.run("backstay config get").output
        self.keys = set(re.findall(r"^(?:# )?([a-z_.]+)", config, re.MULTILINE))
        self.sections = {key.rpartition(".")[0] for key in self.keys}

    def check_commands(self, page: Page) -> Iterator[Finding]:
        for excerpt in [*page.code_spans(), *shell_lines(page)]:
            invocations = INVOCATION.findall(excerpt.text)
            # Prose often leaves out the program, as in `undo --partial`.
            if excerpt.text.partition(" ")[0] in self.backstay.subcommands:
                invocations.append(excerpt.text)
            for arguments in invocations:
                if mistake := mistake_in(arguments, self.backstay):
                    yield Finding(excerpt.line, mistake)

    def check_lone_flags(self, page: Page) -> Iterator[Finding]:
        """A flag that stands without its command must belong to some command."""
        known = self.backstay.all_flags() | FOREIGN_FLAGS
        for span in page.code_spans():
            if span.text.startswith("--"):
                for flag in re.findall(r"--[a-z][\w-]*", span.text):
                    if flag not in known:
                        yield Finding(span.line, f"no command has the flag {flag}")

    def check_config_keys(self, page: Page) -> Iterator[Finding]:
        for span in page.code_spans():
            match = CONFIG_KEY.fullmatch(span.text)
            if not match or match[1].endswith(FILE_ENDINGS):
                continue
            key = match[1]
            if key.partition(".")[0] in self.sections and key not in self.keys | self.sections:
                yield Finding(span.line, f"the config has no key {key}")


def check_links(page: Page) -> Iterator[Finding]:
    for link in page.links():
        if "://" in link.text:
            continue
        name, _, anchor = link.text.partition("#")
        path = (page.path.parent / name).resolve()
        if not path.exists():
            yield Finding(link.line, f"{link.text} leads to no file")
        elif anchor and anchor not in (Page.read(path) if name else page).anchors():
            yield Finding(link.line, f"{link.text} leads to no heading")
