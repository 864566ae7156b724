"""Tables of scores as text, Markdown, LaTeX and CSV, in which names stay text."""

from __future__ import annotations

import csv
import io
import math
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

_MISSING = "n/a"

# What starts emphasis, code, links, HTML, entities, mathematics, emoji or a new cell.
_MARKDOWN_SPECIALS = re.compile(r"[\\`*_\[\]<>|~&$^:@{}]")

_LATEX_SPECIALS = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    # After the \\ that ends a row, these would be read as its options.
    | {character: "{" + character + "}" for character in "[]*"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "`": r"\textasciigrave{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
    }
)

# A spreadsheet evaluates a cell that starts with one of these.
_FORMULA_STARTS = ("=", "+", "-", "@")


class Cell(NamedTuple):
    """A number in a table."""

    value: float
    interval: tuple[float, float] | None = None
    is_best: bool = False


class Row(NamedTuple):
    """A method's scores or, if there is a `baseline`, their differences from its."""

    name: str
    cells: Sequence[Cell]
    baseline: str | None = None


class Table(NamedTuple):
    """Named rows of numbers."""

    header: Sequence[str]
    rows: Sequence[Row]
    digits: int

    def to_text(self) -> str:
        """Return aligned columns."""
        lines = [[printable(title) for title in self.header]]
        for row in self.rows:
            name = " - ".join(map(printable, _names(row)))
            lines.append([name, *(" ".join(self._parts(c, row)) for c in row.cells)])
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        aligned = []
        for name, *cells in lines:
            numbers = map(str.rjust, cells, widths[1:])
            aligned.append("  ".join([name.ljust(widths[0]), *numbers]))
        return "\n".join(aligned) + "\n"

    def to_markdown(self) -> str:
        """Return a pipe table, with the best of each column in bold."""
        lines = [
            [_escape_markdown(title) for title in self.header],
            [":--", *["--:"] * (len(self.header) - 1)],
        ]
        for row in self.rows:
            line = [" \N{MINUS SIGN} ".join(map(_escape_markdown, _names(row)))]
            for cell in row.cells:
                value, *interval = self._parts(cell, row)
                line.append(
                    " ".join([f"**{value}**" if cell.is_best else value, *interval])
                )
            lines.append(line)
        return "".join(f"| {' | '.join(line)} |\n" for line in lines)

    def to_latex(self) -> str:
        """Return a tabular for booktabs, with the best of each column in bold."""
        lines = [
            r"\begin{tabular}{l" + "r" * (len(self.header) - 1) + "}",
            r"\toprule",
            " & ".join(map(escape_latex, self.header)) + r" \\",
        ]
        for index, row in enumerate(self.rows):
            if index == 0 or row.baseline != self.rows[index - 1].baseline:
                lines.append(r"\midrule")
            name = " $-$ ".join(map(escape_latex, _names(row)))
            cells = [self._latex_cell(cell, row) for cell in row.cells]
            lines.append(" & ".join([name, *cells]) + r" \\")
        return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", ""])

    def _latex_cell(self, cell: Cell, row: Row) -> str:
        value, *interval = self._parts(cell, row)
        if value == _MISSING:
            return value
        text = rf"$\mathbf{{{value}}}$" if cell.is_best else f"${value}$"
        return rf"{text} {{\scriptsize ${interval[0]}$}}" if interval else text

    def _parts(self, cell: Cell, row: Row) -> list[str]:
        """Return a cell's value as text and, if it has one, its interval."""
        if math.isnan(cell.value):
            return [_MISSING]
        style = f"{'' if row.baseline is None else '+'}.{self.digits}f"
        if cell.interval is None or math.isnan(cell.interval[0]):
            return [f"{cell.value:{style}}"]
        low, high = cell.interval
        return [f"{cell.value:{style}}", f"[{low:{style}}, {high:{style}}]"]


def to_csv(rows: Iterable[Sequence[str | float]]) -> str:
    """Return rows as CSV in which no text is a formula, and NaN is an empty cell."""
    output = io.StringIO()
    # With all text in quotes, a spreadsheet that splits at semicolons keeps it whole.
    writer = csv.writer(output, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    writer.writerows([_csv_cell(cell) for cell in row] for row in rows)
    return output.getvalue()


def printable(text: str) -> str:
    """Spell out line breaks and control characters, as Python's escapes."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def _names(row: Row) -> list[str]:
    return [row.name] if row.baseline is None else [row.name, row.baseline]


def _csv_cell(cell: str | float) -> str | float:
    if not isinstance(cell, str):
        return "" if math.isnan(cell) else cell
    text = printable(cell)
    return "'" + text if text.lstrip().startswith(_FORMULA_STARTS) else text


def _escape_markdown(text: str) -> str:
    return _MARKDOWN_SPECIALS.sub(r"\\\g<0>", printable(text))


def escape_latex(text: str) -> str:
    """Return LaTeX that prints the text as it is."""
    escaped = printable(text).translate(_LATEX_SPECIALS)
    return re.sub("-(?=-)", "-{}", escaped)  # two hyphens would become a dash
