"""The text on a terminal's screen. The TUI redraws only the cells that change, so a phrase on the
screen need not be a phrase in the stream of bytes."""

import codecs
import re

TOKEN = re.compile(
    r"""
    \x1b\[ (?P<arguments>[0-?]*) [ -/]* (?P<command>[@-~])
    | \x1b\] [^\x07\x1b]* (\x07|\x1b\\)
    | \x1b [^\[\]]
    | (?P<character>[^\x1b])
    """,
    re.VERBOSE,
)


class Screen:
    """It follows only what the full-screen TUI uses: moving the cursor, and clearing."""

    def __init__(self) -> None:
        self.rows: dict[int, dict[int, str]] = {}
        self.row = 1
        self.column = 1
        self.decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self.unfinished = ""

    def feed(self, data: bytes) -> None:
        text = self.unfinished + self.decoder.decode(data)
        position = 0
        while token := TOKEN.match(text, position):
            position = token.end()
            if token["command"] == "H":
                row, _, column = token["arguments"].partition(";")
                self.row = int(row or 1)
                self.column = int(column or 1)
            elif token["command"] == "J":
                self.rows.clear()
            elif token["character"] and token["character"] >= " ":
                self.rows.setdefault(self.row, {})[self.column] = token["character"]
                self.column += 1
        self.unfinished = text[position:]

    def text(self) -> str:
        return "\n".join(
            "".join(cells.get(column, " ") for column in range(1, max(cells) + 1)).rstrip()
            for _, cells in sorted(self.rows.items())
        )
