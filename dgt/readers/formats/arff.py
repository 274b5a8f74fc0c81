"""Weka's ARFF, dense or sparse. Each data line is rewritten as a CSV line."""

import re
from collections.abc import Iterator

import pandas as pd

from dgt.data.limits import check_width
from dgt.data.schema import CATEGORY, NUMBER
from dgt.readers.formats.base import Layout, ParsePlan, Reader, RowBatch, deduplicate_names
from dgt.readers.formats.delimited import DelimitedReader
from dgt.readers.formats.dialect import format_csv_line
from dgt.readers.formats.input_file import InputFile
from dgt.runtime.errors import DgtError

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_TOKEN = re.compile(rf"""{_QUOTED}|%.*|[,{{}}]|[^\s,{{}}%]+""")
_START = re.compile(r"(?:\s*%[^\n]*\n)*+\s*@relation", re.IGNORECASE)
_SPECIAL_CHARACTER = re.compile(r"""['"%{?\t ]""")
_KINDS = {"numeric": NUMBER, "real": NUMBER, "integer": NUMBER, "{": CATEGORY, "string": None, "date": None}
_JAVA_DATE_TOKEN = re.compile(r"'[^']*'|([A-Za-z])\1*")
_DATE_DIRECTIVES = {
    **{
        "yy": "%y",
        "y": "%Y",
        "MMMM": "%B",
        "MMM": "%b",
        "M": "%m",
        "d": "%d",
        "D": "%j",
        "EEEE": "%A",
        "E": "%a",
    },
    **{"H": "%H", "h": "%I", "m": "%M", "s": "%S", "S": "%f", "a": "%p", "z": "%Z", "Z": "%z", "X": "%z"},
}


def is_arff(file: InputFile) -> bool:
    return bool(_START.match(file.head))


class ArffReader(DelimitedReader):
    def __init__(self, file: InputFile) -> None:
        names: list[str] = []
        kinds: list[str | None] = []
        self.default_fields: list[str] = []  # the values that a sparse row omits
        self.date_formats: dict[int, str] = {}
        lines = (line for block in file.iterate_blocks() for line in block.split("\n")[:-1])
        for line_number, line in enumerate(lines, 1):
            keyword, *tokens = _split_tokens(line) or [""]
            if keyword.lower() == "@data" and names:
                break
            if keyword.lower() != "@attribute":
                continue
            type_name = tokens[1].lower() if len(tokens) > 1 else ""
            if type_name not in _KINDS:
                raise DgtError(
                    f"{file.path}, line {line_number}: an attribute must be numeric, nominal, string or date"
                )
            if type_name == "date" and tokens[2:]:
                self.date_formats[len(names)] = " ".join(map(_unquote_token, tokens[2:]))
            names.append(_unquote_token(tokens[0]))
            kinds.append(_KINDS[type_name])
            first_level = "".join(_split_fields(tokens[2:3])) if type_name == "{" else ""
            self.default_fields.append("0" if kinds[-1] == NUMBER else first_level)
        else:
            raise DgtError(f"{file.path} has no @attribute lines followed by @data")
        check_width(len(names), str(file.path))
        layout = Layout(
            deduplicate_names(names),
            declared_kinds={position: kind for position, kind in enumerate(kinds) if kind},
            declared_decimal=".",
            text_columns={position for position, kind in enumerate(kinds) if kind != NUMBER},
        )
        super().__init__(file, layout, ",", line_number)

    select_rows = Reader.select_rows  # through `iterate_batches`, which parses the dates

    def iterate_batches(self, plan: ParsePlan) -> Iterator[RowBatch]:
        plan = plan._replace(text_columns=plan.text_columns.union(self.date_formats))
        for batch in super().iterate_batches(plan):
            for position in self.date_formats:
                batch.frame[position] = self._parse_dates(batch, position)
            yield batch

    def iterate_text(self) -> Iterator[str]:
        line_number = 0
        for block in self.file.iterate_blocks():
            lines, size = [], 0
            for line in block.split("\n")[:-1]:
                line_number += 1
                if line_number > self.first_line and _SPECIAL_CHARACTER.search(line):
                    tokens = _split_tokens(line)
                    fields = (
                        self._expand_sparse_row(tokens, line_number)
                        if tokens[:1] == ["{"]
                        else _split_fields(tokens)
                    )
                    line = format_csv_line(fields)
                lines.append(line + "\n")
                size += len(line)
                if size > 2 * len(block):  # sparse rows grow when they are expanded
                    yield "".join(lines)
                    lines, size = [], 0
            yield "".join(lines)

    def _expand_sparse_row(self, tokens: list[str], line_number: int) -> list[str]:
        entries, fields = [token for token in tokens[1:-1] if token != ","], self.default_fields.copy()
        indices = entries[::2]
        is_valid = all(index.isdecimal() and len(index) < 9 and int(index) < len(fields) for index in indices)
        if tokens[-1] != "}" or len(entries) % 2 or not is_valid:
            raise DgtError(
                f"{self.source_name}, line {line_number}: a sparse row must be {{index value, ...}}, "
                f"with indices below {len(fields)}"
            )
        for index, value in zip(indices, _split_fields(entries[1::2]), strict=True):
            fields[int(index)] = value
        return fields

    def _parse_dates(self, batch: RowBatch, position: int) -> pd.Series:
        java_format, texts = self.date_formats[position], batch.frame[position].astype(object)
        subject = f"column {self.layout.names[position]!r}"
        try:
            date_format = _JAVA_DATE_TOKEN.sub(_translate_date_token, java_format.replace("%", "%%"))
            dates = pd.to_datetime(texts, format=date_format, errors="coerce", utc=True)
        except (KeyError, ValueError, re.error) as error:
            raise DgtError(
                f"{self.source_name}, {subject}: the date format {java_format!r} is not supported"
            ) from error
        if (is_invalid := dates.isna() & (texts != "")).any():
            row = int(is_invalid.argmax())
            raise DgtError(
                f"{batch.locate_row(row)}, {subject}: {texts.iloc[row]!r} is not a date "
                f"in the format {java_format!r}"
            )
        if "%y" in date_format:  # the century is inferred from the whole column, as in other formats
            return dates.dt.strftime("%d.%m.%y %H:%M:%S")
        return dates


def _translate_date_token(match: re.Match[str]) -> str:
    token = match.group()
    return token.strip("'") if token[0] == "'" else _DATE_DIRECTIVES.get(token) or _DATE_DIRECTIVES[token[0]]


def _split_tokens(line: str) -> list[str]:
    return [token for token in _TOKEN.findall(line) if token[0] != "%"]


def _unquote_token(token: str) -> str:
    is_quoted = len(token) > 1 and token[0] == token[-1] and token[0] in "'\""
    return re.sub(r"\\(['\"\\%])", r"\1", token[1:-1]) if is_quoted else token


def _split_fields(tokens: list[str]) -> list[str]:
    """Return the fields of `tokens`, which commas separate or, if there is no comma, spaces."""
    values = ["" if token == "?" else _unquote_token(token) for token in tokens]
    if "," not in tokens:
        return values
    fields: list[list[str]] = [[]]
    for token, value in zip(tokens, values, strict=True):
        if token == ",":
            fields.append([])
        else:
            fields[-1].append(value)
    return [" ".join(words) for words in fields]
