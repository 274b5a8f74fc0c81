"""The declaration of a learner: its function, the settings that can affect it, and its traits."""

import pkgutil
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from dgt.learners.settings import SETTING_KEYS, Settings
from dgt.runtime.errors import UsageError


@dataclass(frozen=True, kw_only=True)
class Traits:
    """What callers may assume of a learner. The defaults describe a plug-in."""

    is_built_in: bool = False
    uses_engine: bool = True
    uses_kernel: bool = True
    selects_kernel: bool = False  # when the settings name none
    samples_rows: bool = False  # trains on a bounded sample of a large data set
    accepts_sparse: bool = False  # needs only distances, which do not depend on centring
    is_chunked: bool = False
    distributes_chunks: bool = False  # a scheduler trains its chunks, and not whole folds
    searches_grid: bool = False  # of gamma and C; its records hold the curve of D(gamma)
    depends_on_memory: bool = False  # the memory budget can change its result
    wraps_classifier: bool = False  # its function is a `ClassifierMethod`
    is_serializable: bool | None = None  # whether its models can be saved; None if unknown


@dataclass(frozen=True)
class Learner:
    name: str
    target: str  # module:function
    setting_keys: frozenset[str]  # the settings that can affect it
    traits: Traits = Traits()
    defaults: Mapping[str, Any] = field(default_factory=dict, compare=False)  # for settings that are None

    @property
    def default_kernel(self) -> str:
        """The kernel field of its records when the settings name no kernel."""
        return "auto" if self.traits.selects_kernel else "rbf" if self.traits.uses_kernel else "linear"

    def load_function(self) -> Callable[..., Any]:
        if self.name == self.target and "" not in sys.path:
            sys.path.append("")  # the working directory, last so that it shadows no module
        try:
            function = pkgutil.resolve_name(self.target)
        except Exception as error:  # the import runs a user's code
            cause = f"{type(error).__name__}: {error}"
            raise UsageError(f"cannot load method {self.target!r}: {cause}") from error
        if not callable(function):
            raise UsageError(f"method {self.target!r} is neither a function nor a classifier")
        if isinstance(function, type) and hasattr(function, "fit"):
            from dgt.learners.classifier import ClassifierMethod

            return ClassifierMethod(function)
        return function

    def resolve_settings(self, settings: Settings) -> Settings:
        """Return `settings` with this learner's defaults filled in, and irrelevant settings reset."""
        kernel = {"kernel": "rbf"} if self.default_kernel == "rbf" else {}
        defaults = {"engine": "libsvm", **kernel, **self.defaults}
        unset = {key: value for key, value in defaults.items() if getattr(settings, key) is None}
        return Settings(**self.select_relevant_settings(replace(settings, **unset)))

    def select_relevant_settings(self, settings: Settings) -> dict[str, Any]:
        """Return the values of `settings` that can affect this learner."""
        keys = self.setting_keys
        if "C" in self.defaults and isinstance(settings.C or self.defaults["C"], float):
            keys -= {"C_grid"} if self.traits.searches_grid else {"C_grid", "search_rows"}
        values = {key: getattr(settings, key) for key in SETTING_KEYS if key in keys}
        if self.traits.wraps_classifier and settings.params:  # other methods of a run can have other `params`
            method: Any = self.load_function()
            params = {
                name: value for name, value in settings.params.items() if method.accepts_parameter(name)
            }
            values["params"] = params or None
        return values
