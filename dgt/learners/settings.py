"""The settings that can change a method's result."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from dgt.data.sampling import MAX_FOLDS
from dgt.learners import validators
from dgt.learners.validators import Validator, make_integer_validator
from dgt.runtime.errors import make_unknown_name_error

PAPER_C = 100.0


def _make_powers_of_two(first: int, last: int) -> tuple[float, ...]:
    return tuple(2.0**exponent for exponent in range(first, last + 1))


def _declare_setting(default: Any, validator: Validator) -> Any:
    return field(default=default, metadata={"validator": validator})


@dataclass(frozen=True, kw_only=True)
class Settings:
    """None leaves a choice to the method. docs/run.md describes each key."""

    engine: str | None = _declare_setting(None, validators.make_name_validator("dgt.solvers.trainer:ENGINES"))
    kernel: str | None = _declare_setting(
        None, validators.make_name_validator("dgt.kernels.definitions:KERNELS")
    )
    gamma: float | None = _declare_setting(None, validators.validate_positive)
    C: float | str | None = _declare_setting(None, validators.validate_C)
    scale: str = _declare_setting("standard", validators.validate_scale)
    class_weight: str | Mapping[str, float] | None = _declare_setting(None, validators.validate_class_weight)
    tol: float = _declare_setting(1e-3, validators.validate_positive)
    folds: int = _declare_setting(4, make_integer_validator(3, MAX_FOLDS))

    L: int | None = _declare_setting(None, make_integer_validator(2))  # None: min(L_max, floor(L_share * N))
    L_max: int = _declare_setting(20_000, make_integer_validator(2))
    L_share: float = _declare_setting(0.5, validators.validate_fraction)
    U: int = _declare_setting(1000, make_integer_validator(2))
    small_rows: int = _declare_setting(7500, make_integer_validator(0))  # the largest N of a small data set

    gamma_grid: tuple[float, ...] = _declare_setting(_make_powers_of_two(-20, 20), validators.validate_grid)
    C_grid: tuple[float, ...] = _declare_setting(_make_powers_of_two(-7, 15), validators.validate_grid)
    random_draws: int = _declare_setting(10, make_integer_validator(1, validators.MAX_GRID_SIZE))
    # Caps the validation rows of a search.
    search_rows: int = _declare_setting(20_000, make_integer_validator(2))
    time_budget: float | None = _declare_setting(None, validators.validate_positive)  # seconds
    metric: str = _declare_setting("kappa", validators.make_name_validator("dgt.data.metrics:METRICS"))

    chunk_size: int | None = _declare_setting(None, make_integer_validator(2))
    max_chunks: int | None = _declare_setting(None, make_integer_validator(1))  # trained concurrently
    pass_support: float | None = _declare_setting(None, validators.validate_percentage)
    pass_penalty: float | None = _declare_setting(None, validators.validate_percentage)
    pass_polarization: float | None = _declare_setting(None, validators.validate_percentage)
    pass_violators: float | None = _declare_setting(None, validators.validate_percentage)
    alpha_cutoff: float = _declare_setting(0.0, validators.validate_non_negative)
    exact: bool = _declare_setting(False, validators.validate_boolean)

    params: Mapping[str, Any] | None = _declare_setting(None, validators.validate_json_table)  # for a plug-in

    def __post_init__(self) -> None:
        for setting in fields(self):
            value = getattr(self, setting.name)
            if value is not setting.default:
                object.__setattr__(self, setting.name, setting.metadata["validator"](setting.name, value))

    @classmethod
    def from_mapping(cls, values: Mapping[str, Any]) -> "Settings":
        """Return the settings in `values`, or raise `UsageError` for an unknown key."""
        for key in values:
            if key not in SETTING_KEYS:
                raise make_unknown_name_error("setting", key, SETTING_KEYS)
        return cls(**values)


SETTING_KEYS = tuple(setting.name for setting in fields(Settings))
