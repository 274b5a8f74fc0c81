"""The column types in a Parquet file's "ARROW:schema" metadata, which DuckDB does not apply.

The value is a base64 Arrow IPC message in the FlatBuffers encoding. The field numbers are those of
Message.fbs and Schema.fbs in the Arrow format. Reading them here avoids a dependency on pyarrow.
"""

import base64
import struct
from typing import NamedTuple

_MESSAGE_HEADER, _SCHEMA_FIELDS = 2, 1
_FIELD_TYPE_TAG, _FIELD_TYPE, _FIELD_DICTIONARY = 2, 3, 4
_DURATION_TAG, _DURATION_UNIT = 18, 0
_TIME_UNITS = ("s", "ms", "us", "ns")


class ArrowType(NamedTuple):
    is_dictionary: bool
    duration_unit: str | None


def parse_arrow_types(metadata: bytes) -> list[ArrowType]:
    """Return the type of each top-level column in `metadata`."""
    data = base64.b64decode(metadata)
    data = data[8:] if data.startswith(b"\xff" * 4) else data[4:]  # a continuation marker and the length

    def read_integer(code: str, offset: int) -> int:
        return int(struct.unpack_from("<" + code, data, offset)[0])

    def follow_offset(offset: int) -> int:
        return offset + read_integer("I", offset)

    def find_field(table: int, number: int) -> int:
        """Return the offset of field `number` of `table`, or 0 if it has its default value."""
        vtable, slot = table - read_integer("i", table), 4 + 2 * number
        offset = read_integer("H", vtable + slot) if slot < read_integer("H", vtable) else 0
        return offset and table + offset

    schema = follow_offset(find_field(follow_offset(0), _MESSAGE_HEADER))
    vector = follow_offset(find_field(schema, _SCHEMA_FIELDS))
    types = []
    for index in range(read_integer("I", vector)):
        column, unit = follow_offset(vector + 4 + 4 * index), None
        if read_integer("B", find_field(column, _FIELD_TYPE_TAG)) == _DURATION_TAG:
            offset = find_field(follow_offset(find_field(column, _FIELD_TYPE)), _DURATION_UNIT)
            unit = _TIME_UNITS[read_integer("h", offset)] if offset else "ms"
        types.append(ArrowType(bool(find_field(column, _FIELD_DICTIONARY)), unit))
    return types
