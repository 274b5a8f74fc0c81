"""Reading a training source: inference of its schema, and collection of its rows.

One pass profiles the columns while converting the rows with the types that the first batch suggests.
The source is read again only if the whole column contradicts them.
"""

import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from dgt.data.dataset import Dataset
from dgt.data.limits import check_width
from dgt.data.schema import CATEGORY, Column, Schema
from dgt.data.table import Table
from dgt.readers import identifiers
from dgt.readers.collectors import CollectedRows, DenseCollector, SparseCollector
from dgt.readers.conversion import convert_batch
from dgt.readers.formats.base import ParsePlan, Reader, RowBatch
from dgt.readers.formats.frames import FrameReader
from dgt.readers.inference import TableProfile
from dgt.readers.labels import LabelCollector
from dgt.readers.parsing import MISSING_MARKERS
from dgt.readers.roles import ColumnRoles, RolePositions
from dgt.runtime.errors import DgtError, warn

_MAX_WARNINGS = 20


class ScannedFrame(NamedTuple):
    table: Table
    schema: Schema
    groups: np.ndarray | None


def scan_dataset(reader: Reader, roles: ColumnRoles, capacity: int) -> Dataset:
    """Return the data set of `reader`. If its rows exceed `capacity` bytes, it reads them again on demand."""
    scan = _Scan(reader, RolePositions.from_roles(roles, reader.layout), capacity)
    rows = scan.read_sparse_rows() if reader.is_sparse else scan.read_dense_rows(roles.infer_group)
    assert scan.labels is not None
    labels = scan.labels.encode_labels(roles.label_suffix)
    has_varying_category = any(np.count_nonzero(counts) > 1 for counts in scan.level_counts.values())
    if not rows.moments.sum_of_squares.any() and not has_varying_category:
        raise DgtError(
            f"{reader.source_name}: every feature column is constant, so no class can be predicted"
        )
    stream = _FileStream(reader, rows.schema, scan.plan, np.array(scan.labels.skipped_rows))
    return Dataset(
        name=reader.source_name,
        source=reader.source_name,
        checksum="",
        classes=labels.classes,
        y=labels.y,
        groups=scan.groups,
        weights=scan.weights,
        times=scan.times,
        table=rows.table,
        stream=stream if rows.is_streamed else None,
        schema=rows.schema,
        moments=rows.moments,
        level_counts=scan.level_counts,
        unlabelled_count=scan.labels.unlabelled_count,
    )


def scan_frame(X: Any, infer_group: bool, has_group: bool) -> ScannedFrame:
    """Read a data frame or an array with text. The caller chose its columns, so row numbers are kept."""
    reader = FrameReader(X)
    positions = RolePositions(list(range(reader.layout.width)), dict(reader.layout.declared_kinds), {})
    scan = _Scan(reader, positions, sys.maxsize)
    rows = scan.read_dense_rows(infer_group, has_group)
    return ScannedFrame(rows.table, rows.schema, scan.groups)


class _Scan:
    def __init__(self, reader: Reader, positions: RolePositions, capacity: int) -> None:
        self.reader, self.positions, self.capacity, layout = reader, positions, capacity, reader.layout
        label_name = None if positions.label is None else layout.names[positions.label]
        names = layout.names[: layout.width]
        self.schema = Schema(names, layout.has_header, [], label_name, positions.excluded_columns)
        categories = (position for position, kind in positions.declared_kinds.items() if kind == CATEGORY)
        text_columns = {*layout.text_columns, *categories, positions.label, positions.group}
        self.plan = ParsePlan(
            frozenset(position for position in text_columns if position is not None), layout.decimal
        )
        self.labels: LabelCollector | None = None
        self.level_counts: dict[str, np.ndarray] = {}
        self.groups: np.ndarray | None = None
        self.weights: np.ndarray | None = None
        self.times: np.ndarray | None = None

    def read_sparse_rows(self) -> CollectedRows:
        while self.labels is None or not self.labels.is_consistent():
            collector = SparseCollector(self.capacity)
            for batch in self._iterate_batches():
                collector.add_batch(batch)
        self._report_exclusions({}, has_features=collector.used_count > 0)
        return collector.join_blocks(self.schema)

    def read_dense_rows(self, infer_group: bool, has_group: bool = False) -> CollectedRows:
        identifier_positions = self._list_identifier_candidates() if infer_group else []
        result = None
        while result is None:
            result = self._profile_columns(identifier_positions)
        profile, collector, keys = result
        repeated = identifiers.find_repeated_identifiers(keys, has_group or self.groups is not None)
        self.groups = repeated.groups if self.groups is None else self.groups

        columns = profile.infer_columns()
        reasons = profile.find_text_columns(columns) | repeated.reasons
        columns = [column for column in columns if column.name not in reasons or self._has_role(column)]
        if collector is None or not collector.has_converted(columns):
            collector = self._make_collector(columns)
            for batch in self._iterate_batches():
                collector.add_batch(batch)
        self.weights = np.concatenate(collector.weight_blocks) if collector.weight else None
        self.times = np.concatenate(collector.time_blocks) if collector.time else None

        reasons = dict.fromkeys(collector.list_empty_columns(), "empty") | reasons
        features = [column for column in columns if column.name not in reasons and not self._has_role(column)]
        row_identifiers = {} if self.labels is None else collector.identifier_detector.find_identifiers()
        if other_features := [column for column in features if column.name not in row_identifiers]:
            features, reasons = other_features, row_identifiers | reasons
        self._report_exclusions(reasons, has_features=bool(features))
        return self._join_rows(profile, collector, features, reasons)

    def _join_rows(
        self,
        profile: TableProfile,
        collector: DenseCollector,
        features: list[Column],
        reasons: dict[str, str],
    ) -> CollectedRows:
        means = collector.get_means()
        features = [profile.complete_column(column, means.get(column.name, 0)) for column in features]
        schema = replace(
            self.schema, features=features, excluded_columns=self.schema.excluded_columns | reasons
        )
        self.level_counts = {column.name: profile.count_levels(column) for column in schema.categories}
        rows = collector.join_blocks(schema)
        subject = f"after one-hot encoding, {self.reader.source_name}"
        check_width(rows.table.encoded_width, subject, is_sparse=bool(schema.categories))
        return rows

    def _list_identifier_candidates(self) -> list[int]:
        positions = self.positions
        assigned = {
            *positions.categorical,
            positions.label,
            positions.weight,
            positions.time,
            positions.group,
        }
        return [
            position
            for position in [*self.reader.layout.index_columns, *positions.features]
            if position not in assigned and identifiers.is_entity_identifier_name(self.schema.names[position])
        ]

    def _iterate_batches(self) -> Iterator[RowBatch]:
        """Yield the labelled rows of one pass, and replace `labels` with those of the pass."""
        batches = self.reader.iterate_batches(self.plan)
        if self.positions.label is None:
            yield from batches
            return
        skips_markers = self.labels.should_skip_markers() if self.labels else None
        self.labels = labels = LabelCollector(self.reader, self.positions.label, skips_markers)
        yield from (batch for batch in map(labels.select_labelled_rows, batches) if len(batch.frame))
        if not labels.row_count:
            raise DgtError(f"{labels.subject} is empty in every row")

    def _profile_columns(self, identifier_positions: list[int]) -> "_ProfilingResult | None":
        """Run one profiling pass. Return None if it revised the plan, and must therefore be repeated."""
        positions = self.positions
        role_positions = [position for position in {positions.weight, positions.time} if position is not None]
        profiled = positions.features + role_positions
        profile = TableProfile(self.reader, self.plan, profiled, positions.declared_kinds)
        key_blocks: dict[int, list[np.ndarray]] = {position: [] for position in identifier_positions}
        group_blocks, collector = [], None
        for batch_index, batch in enumerate(self._iterate_batches()):
            profile.add_batch(batch)
            for position, blocks in key_blocks.items():
                blocks.append(identifiers.compute_keys(batch.frame[position], MISSING_MARKERS))
            if positions.group is not None:
                group_blocks.append(self._read_group_keys(batch, positions.group))
            try:
                if batch_index == 0:
                    collector = self._make_collector(profile.infer_columns())
                if collector:
                    collector.schema = collector.schema.exclude_columns(
                        profile.find_oversized_columns(collector.schema.categories)
                    )
                    collector.add_batch(batch)
            except DgtError:  # the final types either accept the value, or raise the error in the next pass
                collector = None
        previous_plan, self.plan = self.plan, profile.revise_plan()
        if self.plan != previous_plan or (self.labels and not self.labels.is_consistent()):
            return None
        self.groups = identifiers.encode_groups(np.concatenate(group_blocks)) if group_blocks else None
        keys = {
            self.schema.names[position]: np.concatenate(blocks) for position, blocks in key_blocks.items()
        }
        return _ProfilingResult(profile, collector, keys)

    def _read_group_keys(self, batch: RowBatch, position: int) -> np.ndarray:
        keys = identifiers.compute_keys(batch.frame[position], [""])
        if (is_empty := keys == identifiers.MISSING_KEY).any():
            location = batch.locate_row(int(is_empty.argmax()))
            raise DgtError(f"{location}, column {self.schema.names[position]!r}: the group is empty")
        return keys

    def _has_role(self, column: Column) -> bool:
        return column.position in (self.positions.weight, self.positions.time)

    def _make_collector(self, columns: list[Column]) -> DenseCollector:
        role_columns: dict[int | None, Column] = {
            column.position: column for column in columns if self._has_role(column)
        }
        weight, time = role_columns.get(self.positions.weight), role_columns.get(self.positions.time)
        if time and time.kind == CATEGORY:
            raise DgtError(
                f"{self.reader.source_name}: the time column {time.name!r} must contain dates or numbers"
            )
        features = [column for column in columns if column.position not in role_columns]
        return DenseCollector(replace(self.schema, features=features), weight, time, self.capacity)

    def _report_exclusions(self, reasons: dict[str, str], has_features: bool) -> None:
        notes = [f"column {name!r} is excluded: {reason}" for name, reason in reasons.items()]
        if not has_features:
            raise DgtError("; ".join([f"{self.reader.source_name} has no feature column", *notes[:3]]))
        for note in notes[:_MAX_WARNINGS]:
            warn(f"{self.reader.source_name}: {note}")
        if len(notes) > _MAX_WARNINGS:
            warn(f"{self.reader.source_name}: {len(notes) - _MAX_WARNINGS:,} more columns are excluded")


class _ProfilingResult(NamedTuple):
    profile: TableProfile
    collector: DenseCollector | None  # None if a value did not match its column's provisional type
    identifier_keys: dict[str, np.ndarray]


@dataclass(frozen=True)
class _FileStream:
    reader: Reader
    schema: Schema
    plan: ParsePlan
    skipped_rows: np.ndarray  # for each skipped row, the number of labelled rows before it

    def select_rows(self, rows: np.ndarray) -> Iterator[Table]:
        if len(self.skipped_rows):
            rows = rows + np.searchsorted(self.skipped_rows, rows, side="right")
        return (convert_batch(self.schema, batch) for batch in self.reader.select_rows(self.plan, rows))
