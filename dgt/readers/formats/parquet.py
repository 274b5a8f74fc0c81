"""Parquet, read with DuckDB, with the column types and the index that Arrow and pandas declare."""

import glob
import json
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import accumulate
from typing import Any

import pandas as pd

from dgt.data.limits import BLOCK_VALUES, check_width
from dgt.data.schema import CATEGORY
from dgt.readers.formats.arrow_schema import ArrowType, parse_arrow_types
from dgt.readers.formats.base import Layout, ParsePlan, Reader, RowBatch, deduplicate_names, make_locator
from dgt.readers.formats.frames import expand_vector_names, expand_vectors
from dgt.readers.formats.input_file import InputFile
from dgt.runtime.errors import DgtError, OutOfMemoryError

_ROWS_PER_VECTOR = 2048  # DuckDB's unit of fetching
_MIN_MEMORY = 2**28  # DuckDB decodes a whole page of each column at once
_TABLE = "read_parquet($path, hive_partitioning = false)"
_NUMERIC_TYPES = ("FLOAT", "DOUBLE", "BOOLEAN", "INTEGER", "INT")


def is_parquet(file: InputFile) -> bool:
    return file.path.suffix.lower() in (".parquet", ".pq") or file.signature.startswith(b"PAR1\x15")


class ParquetReader(Reader):
    """Columns are selected by position, because DuckDB renames those that differ only in letter case."""

    def __init__(self, file: InputFile) -> None:
        self.file, self.source_name = file, str(file.path)
        with self._open_database() as run_query:
            names = _list_column_names(
                run_query("SELECT name, num_children FROM parquet_schema($path)").fetchall()
            )
            check_width(len(names), self.source_name)
            pairs = run_query("SELECT key, value FROM parquet_kv_metadata($path)").fetchall()
            metadata = {bytes(key): value for key, value in pairs}
            self.sql_types = [row[1] for row in run_query(f"DESCRIBE SELECT * FROM {_TABLE}").fetchall()]
            lengths = {
                index: self._find_vector_length(run_query, index)
                for index, sql_type in enumerate(self.sql_types)
                if sql_type.endswith("[]") and sql_type[:-2].endswith(_NUMERIC_TYPES)
            }
            pandas_metadata = json.loads(metadata.get(b"pandas", "{}"))
            index_names = pandas_metadata.get("index_columns", [])
            pandas_types = {
                item.get("name"): item.get("pandas_type") for item in pandas_metadata.get("columns", [])
            }
            arrow_types = [ArrowType(pandas_types.get(name) == "categorical", None) for name in names]
            if b"ARROW:schema" in metadata:
                arrow_types = parse_arrow_types(metadata[b"ARROW:schema"])
            # A named index comes first, so that the last column is the label. An unnamed one is omitted.
            named = [index for index, name in enumerate(names) if not name.startswith("__index_level_")]
            self.indices = sorted(named, key=lambda index: names[index] not in index_names)
            self.arrow_types = [arrow_types[index] for index in self.indices]
        self.vector_lengths = {
            position: lengths[index] for position, index in enumerate(self.indices) if lengths.get(index)
        }
        widths = (self.vector_lengths.get(position, 1) for position in range(len(self.indices)))
        self.positions = list(accumulate(widths, initial=0))  # of each column, after vectors are expanded
        self.layout = Layout(
            expand_vector_names(
                deduplicate_names([names[index] for index in self.indices]), self.vector_lengths
            ),
            declared_kinds={
                position: CATEGORY
                for position, arrow_type in zip(self.positions, self.arrow_types, strict=False)
                if arrow_type.is_dictionary
            },
            declared_decimal=file.options.decimal,
            index_columns=range(sum(names[index] in index_names for index in self.indices)),
        )
        check_width(self.layout.width, self.source_name)

    def iterate_batches(self, plan: ParsePlan) -> Iterator[RowBatch]:
        expressions = []
        for index, position in zip(self.indices, self.positions, strict=False):
            is_exact = self.sql_types[index].startswith("DECIMAL") and position in plan.text_columns
            is_time = self.sql_types[index] in ("TIME", "TIME_NS", "TIME WITH TIME ZONE")
            cast = "::VARCHAR" if is_exact else "::TIME::VARCHAR" if is_time else ""
            expressions.append(f"#{index + 1}{cast} AS c{index}")
        first_row, vector_count = 1, max(1, BLOCK_VALUES // self.layout.width // _ROWS_PER_VECTOR)
        with self._open_database() as run_query:
            result = run_query(f"SELECT {', '.join(expressions)} FROM {_TABLE}")
            while len(frame := result.fetch_df_chunk(vector_count)):
                frame = frame.set_axis(range(len(self.indices)), axis=1)
                for position, arrow_type in enumerate(self.arrow_types):
                    if arrow_type.duration_unit:
                        frame[position] = pd.to_timedelta(frame[position], unit=arrow_type.duration_unit)
                locate_row = make_locator(
                    f"{self.source_name}, row", range(first_row, first_row + len(frame))
                )
                yield RowBatch(expand_vectors(frame, self.vector_lengths), locate_row)
                first_row += len(frame)

    @staticmethod
    def _find_vector_length(run_query: Any, index: int) -> int:
        """Return the length of the lists in the column at `index`, or 0 if it varies."""
        lengths = f"SELECT len(#{index + 1}) AS length FROM {_TABLE}"
        shortest, longest = run_query(f"SELECT min(length), max(length) FROM ({lengths})").fetchone()
        return int(longest or 0) if shortest == longest else 0

    @contextmanager
    def _open_database(self) -> Iterator[Any]:
        """Yield a function that runs a query, in which `$path` is the file."""
        import duckdb

        memory = max(_MIN_MEMORY, self.file.memory)
        config: dict[str, Any] = {
            "threads": 1,
            "memory_limit": f"{memory}B",
            "temp_directory": "",  # a scan never spills, so nothing may be written to the working directory
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
        }
        parameters = {"path": glob.escape(str(self.file.path.resolve()))}
        try:
            with duckdb.connect(config=config) as database:
                yield lambda query: database.execute(query, parameters)
        except duckdb.OutOfMemoryException as error:
            raise OutOfMemoryError(
                f"reading {self.source_name} requires more than {memory:,} bytes; increase --memory"
            ) from error
        except (duckdb.Error, ValueError, IndexError, struct.error) as error:
            cause = str(error).partition("\n")[0]
            raise DgtError(f"{self.source_name} is damaged or is not a Parquet file ({cause})") from error


def _list_column_names(schema_rows: list[Any]) -> list[str]:
    """Return the top-level names in `schema_rows`, a depth-first list of names and child counts."""
    names, descendant_count = [], 0
    for name, child_count in schema_rows[1:]:
        if not descendant_count:
            names.append(name)
        descendant_count = max(0, descendant_count - 1) + (child_count or 0)
    return names
