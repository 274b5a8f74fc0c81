"""The columns that are not features: the label, the group, the sample weight and the time."""

from dataclasses import dataclass

from dgt.data.schema import CATEGORY, NUMBER
from dgt.readers.formats.base import Layout
from dgt.runtime.errors import UsageError, make_unknown_name_error


@dataclass(frozen=True)
class ColumnRoles:
    """Each column is specified by its name or by its position from 1."""

    label: str | None = None
    drop: tuple[str, ...] = ()
    group: str | None = None
    categorical: tuple[str, ...] = ()
    label_suffix: str = ""  # removed from each label
    weight: str | None = None
    time: str | None = None
    infer_group: bool = False  # use a repeated identifier as the group


@dataclass(frozen=True)
class RolePositions:
    features: list[int]
    declared_kinds: dict[int, str]
    excluded_columns: dict[str, str]  # name: reason
    categorical: frozenset[int] = frozenset()
    label: int | None = None
    group: int | None = None
    weight: int | None = None
    time: int | None = None

    @classmethod
    def from_roles(cls, roles: ColumnRoles, layout: Layout) -> "RolePositions":
        names = layout.names[: layout.width]
        label = len(names) - 1 if roles.label is None else find_column(roles.label, names)
        group, weight, time = (
            None if name is None else find_column(name, names)
            for name in (roles.group, roles.weight, roles.time)
        )
        categorical = frozenset(find_column(name, names) for name in roles.categorical)
        reasons: dict[int | None, str] = dict.fromkeys(
            {*layout.index_columns} - {label, *categorical}, "the DataFrame index"
        )
        reasons |= {find_column(name, names): "dropped" for name in roles.drop}
        reasons |= {time: "the time", weight: "the sample weight", group: "the group"}
        if label in reasons:
            raise UsageError(f"column {names[label]!r} is the label; specify another label with --label")
        declared_kinds = {**layout.declared_kinds, **dict.fromkeys(categorical, CATEGORY)}
        return cls(
            [position for position in range(len(names)) if position != label and position not in reasons],
            declared_kinds if weight is None else declared_kinds | {weight: NUMBER},
            {names[position]: reason for position, reason in reasons.items() if position is not None},
            *(categorical, label, group, weight, time),
        )


def find_column(name: str, names: list[str]) -> int:
    """Return the index in `names` of a name, of a position from 1, or of a name in another letter case."""
    if name in names:
        return names.index(name)
    if name.isdecimal() and 1 <= int(name[:9]) <= len(names):
        return int(name) - 1
    folded_name = " ".join(name.split()).casefold()
    matches = [index for index, other in enumerate(names) if other.casefold() == folded_name]
    if len(matches) == 1:
        return matches[0]
    if names[0] == "1" and names[-1] == str(len(names)):
        raise UsageError(f"unknown column {name!r}; the file has no header, so specify 1 to {len(names)}")
    raise make_unknown_name_error("column", name, names if len(names) <= 50 else [*names[:25], *names[-25:]])
