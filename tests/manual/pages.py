"""Reads a page of the manual into the parts that the checks look at."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
FENCED_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
CODE_SPAN = re.compile(r"`([^`]+)`")
LINK = re.compile(r"\]\(([^)\s]+)\)")
HEADING = re.compile(r"^#+ (.+)$", re.MULTILINE)


@dataclass(frozen=True)
class Excerpt:
    line: int
    text: str


@dataclass(frozen=True)
class Finding:
    """Something on a page that does not hold."""

    line: int
    message: str


@dataclass(frozen=True)
class Page:
    path: Path
    text: str

    @staticmethod
    def read(path: Path) -> "Page":
        return Page(path, path.read_text(encoding="utf-8"))

    @property
    def prose(self) -> str:
        """The page with its fenced blocks emptied. Every other line keeps its number."""
        return FENCED_BLOCK.sub(lambda block: "\n" * block[0].count("\n"), self.text)

    def blocks(self, *languages: str) -> Iterator[Excerpt]:
        for block in FENCED_BLOCK.finditer(self.text):
            if block[1] in languages:
                yield Excerpt(line_number(self.text, block.start(2)), block[2])

    def code_spans(self) -> Iterator[Excerpt]:
        return matches_of(CODE_SPAN, self.prose)

    def links(self) -> Iterator[Excerpt]:
        return matches_of(LINK, self.prose)

    def anchors(self) -> set[str]:
        """The names that GitHub gives to the page's headings."""
        headings = HEADING.findall(self.prose)
        return {re.sub(r"[^\w -]", "", it.lower()).replace(" ", "-") for it in headings}


def line_number(text: str, position: int) -> int:
    return text.count("\n", 0, position) + 1


def matches_of(pattern: re.Pattern[str], text: str) -> Iterator[Excerpt]:
    for match in pattern.finditer(text):
        yield Excerpt(line_number(text, match.start()), match[1])


def read_manual() -> list[Page]:
    paths = [CHECKOUT / "README.md", CHECKOUT / "CHANGELOG.md"]
    paths += sorted(CHECKOUT.glob("docs/**/*.md"))
    return [Page.read(path) for path in paths]
