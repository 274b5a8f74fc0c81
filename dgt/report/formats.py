"""Rendering of tables as terminal text, Markdown, LaTeX and CSV, with every user-supplied name escaped."""

import csv
import io
import re
import textwrap
import unicodedata
from collections.abc import Callable
from typing import NamedTuple

from rich.cells import cell_len

from dgt.report.table import ReportTable, TableCell
from dgt.runtime.errors import escape_control_characters
from dgt.runtime.spreadsheet import escape_formula

_COMMANDS_HEADING = "To fill the missing cells:"
_MAX_PAGE_ROWS = 48  # a longer LaTeX table must break across pages
_CSV_SYMBOL_NAMES = str.maketrans({"\N{GREEK SMALL LETTER GAMMA}": "gamma", "κ": "kappa", "Δ": "diff "})


def _pad_columns(rows: list[list[str]], text_column_count: int) -> list[list[str]]:
    widths = [max(3, *map(cell_len, column)) for column in zip(*rows, strict=True)]

    def pad_text(text: str, index: int) -> str:
        space = " " * (widths[index] - cell_len(text))
        return text + space if index < text_column_count else space + text

    return [[pad_text(text, index) for index, text in enumerate(row)] for row in rows]


def render_text(table: ReportTable) -> str:
    texts = [table.header, *([cell.text for cell in row] for row in table.rows)]
    header, *body = _pad_columns(
        [list(map(escape_control_characters, row)) for row in texts], table.text_column_count
    )
    rule = "-" * cell_len("  ".join(header))
    lines = [escape_control_characters(table.title), rule, "  ".join(header), rule]
    padded_rows = iter(body)
    for section in table.sections:
        for row in section:
            pairs = zip(row, next(padded_rows), strict=True)
            lines.append(
                "  ".join(f"\x1b[1m{text}\x1b[0m" if cell.is_bold else text for cell, text in pairs).rstrip()
            )
        lines.append(rule)
    lines += [
        textwrap.fill(escape_control_characters(note), max(80, len(rule)), break_on_hyphens=False)
        for note in table.footnotes
    ]
    if table.commands:
        lines += [
            _COMMANDS_HEADING,
            *(f"  {escape_control_characters(command)}" for command in table.commands),
        ]
    return "\n".join(lines) + "\n"


def _escape_markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~$#]", r"\\\g<0>", escape_control_characters(text))


def render_markdown(table: ReportTable) -> str:
    cells = [
        [f"**{_escape_markdown(c.text)}**" if c.is_bold else _escape_markdown(c.text) for c in row]
        for row in table.rows
    ]
    header, *body = _pad_columns([list(map(_escape_markdown, table.header)), *cells], table.text_column_count)
    dashes = ["-" * (cell_len(text) - 1) for text in header]
    rule = [
        f":{line}" if index < table.text_column_count else f"{line}:" for index, line in enumerate(dashes)
    ]
    blocks = [
        f"### {_escape_markdown(table.title)}",
        "\n".join(f"| {' | '.join(row)} |" for row in [header, rule, *body]),
    ]
    blocks += map(_escape_markdown, table.footnotes)
    if table.commands:
        blocks += [
            _COMMANDS_HEADING,
            "\n".join(f"    {escape_control_characters(command)}" for command in table.commands),
        ]
    return "\n\n".join(blocks) + "\n"


_LATEX_ESCAPES = {
    **{character: "\\" + character for character in "&%$#_{}"},
    # After the \\ that ends a row, LaTeX would parse a bracket or a star as its argument.
    **{character: "{" + character + "}" for character in "[]*"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "`": r"\texttt{\char18}",
    "\N{GREEK SMALL LETTER GAMMA}": r"$\gamma$",
    "\N{GREEK SMALL LETTER KAPPA}": r"$\kappa$",
    "\N{GREEK CAPITAL LETTER DELTA}": r"$\Delta$",
    "±": r"$\pm$",
    "†": r"\dag{}",
    "‡": r"\ddag{}",
    "§": r"\S{}",
}
_PDFTEX_LETTERS = frozenset(
    "ÀÁÂÃÄÅÆÇÈÉÊËÌÍÎÏÑÒÓÔÕÖØÙÚÛÜÝßàáâãäåæçèéêëìíîïñòóôõöøùúûüýÿĆćČčĞğŁłŃńŐőŒœŘřŚśŞşŠšŰűŹźŻżŽž"
)


def _escape_latex_character(character: str) -> str:
    if character in _LATEX_ESCAPES or character.isascii() or character in _PDFTEX_LETTERS:
        return _LATEX_ESCAPES.get(character, character)
    # pdfTeX fails on a character without a glyph; XeTeX and LuaTeX define \Umathcode.
    return rf"\ifdefined\Umathcode {character}\else U+{ord(character):04X}\fi{{}}"


def _escape_latex(text: str) -> str:
    escaped = "".join(
        map(_escape_latex_character, unicodedata.normalize("NFC", escape_control_characters(text)))
    )
    return re.sub(r"([-'])(?=\1)", r"\1{}", escaped)  # prevents ligatures


def _format_latex_cell(cell: TableCell) -> str:
    text = _escape_latex(cell.text)
    if cell.value is not None and text.startswith("-"):
        text = "$-$" + text[1:]
    return rf"\textbf{{{text}}}" if cell.is_bold else text


def render_latex(table: ReportTable) -> str:
    columns = "l" * table.text_column_count + "r" * (len(table.header) - table.text_column_count)
    # LaTeX numbers its tables itself.
    title = re.sub(r"^Table [\w.]+\. ", "", table.title)
    caption = rf"\caption{{{_escape_latex(title)}}}\label{{tab:{table.name}}}"
    header_lines = [r"\toprule", " & ".join(map(_escape_latex, table.header)) + r" \\", r"\midrule"]
    sections = (
        "\n".join(" & ".join(map(_format_latex_cell, row)) + r" \\" for row in rows)
        for rows in table.sections
    )
    body = ["\n\\midrule\n".join(sections), r"\bottomrule"]
    notes = [rf"\par\smallskip\noindent {_escape_latex(note)}" for note in table.footnotes]
    font_setup = r"\footnotesize\setlength{\tabcolsep}{4pt}"
    if len(table.rows) > _MAX_PAGE_ROWS:
        lines = [r"% Needs \usepackage{booktabs,longtable}", r"\begingroup" + font_setup]
        lines += [
            rf"\begin{{longtable}}{{{columns}}}",
            caption + r" \\",
            *header_lines,
            r"\endfirsthead",
            *header_lines,
        ]
        lines += [r"\endhead", *body, r"\end{longtable}", *notes, r"\par\endgroup"]
    else:
        lines = [r"% Needs \usepackage{booktabs}", r"\begin{table*}", caption, font_setup + r"\smallskip"]
        lines += [rf"\centerline{{\begin{{tabular}}{{{columns}}}", *header_lines, *body, r"\end{tabular}}"]
        lines += [*notes, r"\end{table*}"]
    if table.commands:
        lines += [f"% {escape_control_characters(line)}" for line in [_COMMANDS_HEADING, *table.commands]]
    return "\n".join(lines) + "\n"


def _escape_csv_text(text: str) -> str:
    return escape_formula(escape_control_characters(text))


def _format_csv_number(value: float | None) -> str:
    return "" if value is None else format(value, ".10g")


def _format_csv_cell(cell: TableCell) -> str:
    is_text = cell.value is None and not cell.is_placeholder
    return _escape_csv_text(cell.text) if is_text else _format_csv_number(cell.value)


def render_csv(table: ReportTable) -> str:
    """Return `table` with unrounded numbers. Deviations over seeds and marks are in trailing columns."""
    header = [name.translate(_CSV_SYMBOL_NAMES) for name in table.header]
    deviation_indices = sorted(
        {index for row in table.rows for index, cell in enumerate(row) if cell.deviation is not None}
    )
    deviation_header = [f"{header[index]} SD" for index in deviation_indices]
    stream = io.StringIO()
    writer = csv.writer(stream, lineterminator="\n")
    writer.writerow([*map(_escape_csv_text, header + deviation_header), "Remarks"])
    for row in table.rows:
        deviations = [_format_csv_number(row[index].deviation) for index in deviation_indices]
        remarks = [f"{name}: {text}" for name, cell in zip(header, row, strict=True) for text in cell.remarks]
        writer.writerow([*map(_format_csv_cell, row), *deviations, _escape_csv_text("; ".join(remarks))])
    return stream.getvalue()


class OutputFormat(NamedTuple):
    render: Callable[[ReportTable], str]
    suffix: str


FORMATS = {
    "text": OutputFormat(render_text, ".txt"),
    "markdown": OutputFormat(render_markdown, ".md"),
    "latex": OutputFormat(render_latex, ".tex"),
    "csv": OutputFormat(render_csv, ".csv"),
}
