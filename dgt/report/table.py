"""A table and its cells, independent of the output format."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

from dgt.report.results import Getter, Result

SIGNIFICANT = "significant"  # a number format: three significant digits, and no exponent above 1


class Mark(NamedTuple):
    """A symbol after a number. CSV output has `remark` instead, and the other formats add `note`."""

    symbol: str
    remark: str
    note: str


UNCONVERGED = Mark("*", "unconverged", "The solver stopped at its iteration limit in at least one fold.")
OUTDATED = Mark(
    "†", "outdated", "Computed by an earlier version of the method's code; excluded from averages and tests."
)
OTHER_MACHINE = Mark(
    "‡", "other machine", "Timed on a different machine than the unmarked times. No ratio spans two machines."
)
UNDEFINED_FOLDS = Mark(
    "§", "undefined folds excluded", "The mean excludes folds with one class, where the metric is undefined."
)
MARKS = (UNCONVERGED, OUTDATED, OTHER_MACHINE, UNDEFINED_FOLDS)


@dataclass(frozen=True)
class TableCell:
    content: str = ""
    value: float | None = None  # unrounded
    deviation: float | None = None  # over seeds
    is_bold: bool = False
    is_placeholder: bool = False  # `content` states why there is no value
    marks: tuple[Mark, ...] = ()

    @property
    def text(self) -> str:
        return self.content + "".join(mark.symbol for mark in self.marks)

    @property
    def remarks(self) -> list[str]:
        return [self.content] if self.is_placeholder else [mark.remark for mark in self.marks]

    def add_mark(self, mark: Mark, condition: bool) -> "TableCell":
        """Return this cell with `mark` if it has a value and `condition` is True."""
        return replace(self, marks=(*self.marks, mark)) if condition and self.value is not None else self


@dataclass
class ReportTable:
    name: str  # the stem of its file
    title: str
    header: list[str]
    sections: list[list[list[TableCell]]]  # lists of rows, separated by rules
    notes: list[str] = field(default_factory=list)
    commands: list[str] = field(default_factory=list)  # the commands that fill its missing cells
    text_column_count: int = 1  # the leading columns that are left-aligned

    @property
    def rows(self) -> list[list[TableCell]]:
        return [row for section in self.sections for row in section]

    @property
    def footnotes(self) -> list[str]:
        """`notes`, followed by the meaning of each mark in the cells."""
        used_marks = {mark for row in self.rows for cell in row for mark in cell.marks}
        return self.notes + [f"{mark.symbol} {mark.note}" for mark in MARKS if mark in used_marks]


def format_number(value: float, number_format: str) -> str:
    """Return `value` in `number_format`, a format specification or SIGNIFICANT, without a negative zero."""
    if number_format == SIGNIFICANT:
        number_format = ",.0f" if abs(value) >= 99.95 else "#.3g" if value else ".0f"
    text = format(value, number_format)
    return text if text.strip("-0.") else text.removeprefix("-")


def make_placeholder(reason: str) -> TableCell:
    return TableCell(reason, is_placeholder=True)


def make_number_cell(value: float | None, number_format: str, deviation: float | None = None) -> TableCell:
    if value is None:
        return make_placeholder("n/a")
    text = format_number(value, number_format)
    if deviation is not None:
        text += f" ± {format_number(deviation, number_format)}"
    return TableCell(text, value, deviation)


def make_mean_cell(result: Result | None, getter: Getter, number_format: str = SIGNIFICANT) -> TableCell:
    """Return the mean of `getter` over the seeds and folds of `result`, or the reason why there is none."""
    if result is None or result.failure:
        return make_placeholder((result and result.failure) or "missing")
    return make_number_cell(result.compute_mean(getter), number_format).add_mark(OUTDATED, result.is_outdated)


def make_score_cell(result: Result | None, getter: Getter, number_format: str) -> TableCell:
    """Return `make_mean_cell`'s cell with the deviation over seeds and the marks that qualify a score."""
    cell = make_mean_cell(result, getter, number_format)
    if result is None or result.failure:
        return cell
    has_undefined_folds = result.count_undefined_folds(getter) > 0
    if cell.value is None:
        return make_placeholder("undefined") if has_undefined_folds else cell
    cell = replace(
        make_number_cell(cell.value, number_format, result.compute_deviation(getter)), marks=cell.marks
    )
    return cell.add_mark(UNCONVERGED, result.is_unconverged).add_mark(UNDEFINED_FOLDS, has_undefined_folds)
