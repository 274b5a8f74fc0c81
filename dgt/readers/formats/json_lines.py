"""JSON Lines: one object on each line. The last key of the commonest key order is the last column."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

import pandas as pd

from dgt.data.limits import check_width
from dgt.readers.formats.base import Layout, ParsePlan, Reader, RowBatch, deduplicate_names, make_locator
from dgt.readers.formats.frames import expand_vector_names, expand_vectors, find_vector_length, make_column
from dgt.readers.formats.input_file import InputFile
from dgt.runtime.errors import DgtError

_MAX_KEY_ORDERS = 100
_OBJECT = re.compile(r'\{\s*"[^"]*"\s*:.*\}')
_DECODER = json.JSONDecoder(parse_float=Decimal)  # so that a label such as 1.10 keeps its spelling


def is_json_lines(file: InputFile) -> bool:
    lines = [line.strip() for line in file.head.lstrip().split("\n", 3)[:3]]
    return not lines[0].startswith("[") and any(map(_OBJECT.fullmatch, lines))


class JsonLinesReader(Reader):
    def __init__(self, file: InputFile) -> None:
        self.file, self.source_name = file, str(file.path)
        lengths: dict[str, set[int]] = {}
        key_orders: Counter[tuple[str, ...]] = Counter()
        for records in self._iterate_records():
            key_orders.update(map(tuple, records.values()))
            key_orders = Counter(dict(key_orders.most_common(_MAX_KEY_ORDERS)))
            for record in records.values():
                for key, value in record.items():
                    key_lengths = lengths.setdefault(key, set())
                    if value is not None:
                        key_lengths.add(find_vector_length([value]) if type(value) is list else 0)
            check_width(len(lengths), self.source_name)
        common_keys = key_orders.most_common(1)[0][0]
        self.keys = [*sorted(lengths.keys() - common_keys), *common_keys]
        self.vector_lengths = {
            position: max(key_lengths)
            for position, key_lengths in enumerate(map(lengths.__getitem__, self.keys))
            if len(key_lengths) == 1 and max(key_lengths)
        }
        self.layout = Layout(
            expand_vector_names(deduplicate_names(self.keys), self.vector_lengths),
            declared_decimal=file.options.decimal,
        )
        check_width(self.layout.width, self.source_name)

    def iterate_batches(self, plan: ParsePlan) -> Iterator[RowBatch]:
        text_names = {self.layout.names[position] for position in plan.text_columns}
        for records in self._iterate_records():
            columns = {
                position: make_column([record.get(key) for record in records.values()], name in text_names)
                for position, (key, name) in enumerate(
                    zip(self.keys, deduplicate_names(self.keys), strict=True)
                )
            }
            frame = expand_vectors(pd.DataFrame(columns), self.vector_lengths)
            yield RowBatch(frame, make_locator(f"{self.source_name}, line", list(records)))

    def _iterate_records(self) -> Iterator[dict[int, dict[str, Any]]]:
        """Yield the objects of each block by line number."""
        first_line_number = 1
        for block in self.file.iterate_blocks():
            lines = enumerate(block.split("\n"), first_line_number)
            first_line_number += block.count("\n")
            if records := {number: self._parse_line(line, number) for number, line in lines if line.strip()}:
                yield records

    def _parse_line(self, line: str, line_number: int) -> dict[str, Any]:
        try:
            record = _DECODER.decode(line)
        except (ValueError, ArithmeticError, RecursionError) as error:
            cause = getattr(error, "msg", error)
            raise DgtError(f"{self.source_name}, line {line_number}: invalid JSON ({cause})") from error
        if not isinstance(record, dict):
            raise DgtError(
                f"{self.source_name}, line {line_number}: expected a JSON object; got {line[:60]!r}"
            )
        return record
