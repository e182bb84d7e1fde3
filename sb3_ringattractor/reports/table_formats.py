"""Formats a `Table` as aligned text, Markdown or LaTeX. No cell is interpreted as markup in any of them."""

import re
from collections.abc import Iterable, Iterator

from rich.cells import cell_len

from sb3_ringattractor.reports.tables import Table

# Not every Markdown dialect has a backslash escape for the second group, but all have character references.
_MARKDOWN_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "*_`"}
    | {character: f"&#{ord(character)};" for character in "\\|<&~$"}
)

# pdfLaTeX rejects Greek letters in text mode. The name of omicron is not a LaTeX command.
_GREEK_COMMANDS = (
    "alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu nu xi "
    "pi rho sigma tau upsilon varphi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"
)
_GREEK_LETTERS = dict(zip("αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ", _GREEK_COMMANDS.split(), strict=True))
_LATEX_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {letter: f"$\\{command}$" for letter, command in _GREEK_LETTERS.items()}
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


def format_text(table: Table) -> Iterator[str]:
    """Yield the lines of `table` with aligned columns. Unlike `rich.table`, this holds only one line in memory."""
    widths = [max(map(cell_len, column)) for column in zip(table.header, *table.rows, strict=True)]
    for row in (table.header, ["-" * width for width in widths], *table.rows):
        cells = []
        for index, (text, width) in enumerate(zip(row, widths, strict=True)):
            padding = " " * (width - cell_len(text))
            cells.append(text + padding if index < table.text_column_count else padding + text)
        yield "   ".join(cells).rstrip() + "\n"


def format_markdown(table: Table) -> Iterator[str]:
    """Yield the lines of a Markdown section with the title, the note and a pipe table."""
    yield f"## {_escape_markdown(table.title)}\n\n"
    yield f"{_escape_markdown(table.note)}\n\n"
    yield _format_markdown_row(table.header)
    yield _format_markdown_row(
        ":--" if index < table.text_column_count else "--:" for index in range(len(table.header))
    )
    yield from map(_format_markdown_row, table.rows)


def format_latex(table: Table) -> Iterator[str]:
    """Yield the lines of a `tabular` environment that uses booktabs. The title and the note are comments above it."""
    yield f"% {_escape_latex(table.title)}\n"
    yield f"% {_escape_latex(table.note)}\n"
    alignments = "l" * table.text_column_count + "r" * (len(table.header) - table.text_column_count)
    yield f"\\begin{{tabular}}{{{alignments}}}\n"
    yield "\\toprule\n"
    yield _format_latex_row(table.header)
    yield "\\midrule\n"
    yield from map(_format_latex_row, table.rows)
    yield "\\bottomrule\n"
    yield "\\end{tabular}\n"


def _format_markdown_row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(map(_escape_markdown, cells))} |\n"


def _format_latex_row(cells: Iterable[str]) -> str:
    line = " & ".join(map(_escape_latex, cells))
    if line.startswith(("[", "*")):  # the previous line's command would take these as its argument
        line = "{}" + line
    return f"{line} \\\\\n"


def _escape_markdown(text: str) -> str:
    # Brackets are left as they are, for intervals. They start a link only if a parenthesis follows.
    return _collapse_whitespace(text).translate(_MARKDOWN_ESCAPES).replace("](", "]&#40;")


def _escape_latex(text: str) -> str:
    return re.sub("-(?=-)", "-{}", _collapse_whitespace(text).translate(_LATEX_ESCAPES))  # "--" is a ligature


def _collapse_whitespace(text: str) -> str:
    return " ".join(text.split())
