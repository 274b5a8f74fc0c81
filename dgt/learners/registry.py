"""Learners by name. A built-in learner's module is imported only when it runs."""

from collections.abc import Mapping
from typing import Any

from dgt.learners.learner import Learner, Traits
from dgt.learners.settings import PAPER_C, SETTING_KEYS
from dgt.runtime.errors import make_unknown_name_error
from dgt.solvers.chunking.passing import PassPercentages

ENTRY_POINT_GROUP = "dgt.methods"

_PASS_DEFAULTS = {f"pass_{name}": percent for name, percent in PassPercentages()._asdict().items()}
_COMMON = frozenset({"engine", "folds", "scale", "class_weight", "C", "C_grid", "search_rows"})
_SVM = _COMMON | {"kernel", "gamma", "tol"}
_SAMPLED = _SVM | {"L", "L_max", "L_share"}
_BY_SIZE = _SAMPLED | {"small_rows"}
_CHUNKED = _SVM | {*_PASS_DEFAULTS, "chunk_size", "alpha_cutoff", "exact"}
_SEARCHED_C, _FIXED_C = {"C": "grid"}, {"C": PAPER_C}


def _declare_learner(
    name: str, target: str, keys: frozenset[str], defaults: Mapping[str, Any], **traits: bool
) -> Learner:
    """Return a built-in learner. `target` is relative to this package; `traits` override an SVM's."""
    implied = {"is_built_in": True, "is_serializable": True, "accepts_sparse": True}
    implied |= {"samples_rows": "L" in keys, "is_chunked": "chunk_size" in keys}
    return Learner(name, f"dgt.learners.{target}", keys, Traits(**implied | traits), defaults)


def _declare_classifier(name: str, target: str, is_built_in: bool = False) -> Learner:
    """Return a learner whose `target` is a classifier class or a `ClassifierMethod`."""
    traits = Traits(
        is_built_in=is_built_in,
        uses_engine=False,
        uses_kernel=False,
        wraps_classifier=True,
        is_serializable=False,
    )
    keys = {"folds", "scale", "class_weight", "params"} | (
        {"search_rows", "metric"} if is_built_in else set()
    )
    return Learner(name, target, frozenset(keys), traits)


_BUILT_IN_LEARNERS = {
    learner.name: learner
    for learner in [
        _declare_learner("dgs", "paper:fit_dgs", _SVM, _SEARCHED_C),
        _declare_learner("dms", "paper:fit_dms", _SVM | {"gamma_grid"}, _SEARCHED_C),
        _declare_learner("gs", "paper:fit_gs", _SVM | {"gamma_grid"}, _SEARCHED_C, searches_grid=True),
        _declare_learner("dgl", "paper:fit_dgl", _SAMPLED | {"U"}, _FIXED_C),
        _declare_learner("dml", "paper:fit_dml", _SAMPLED | {"U", "gamma_grid"}, _FIXED_C),
        _declare_learner(
            "lsvm",
            "paper:fit_lsvm",
            _COMMON,
            _FIXED_C,
            uses_engine=False,
            uses_kernel=False,
            accepts_sparse=False,
        ),
        _declare_learner("scale", "baselines:fit_scale", _BY_SIZE, {}),
        _declare_learner("median", "baselines:fit_median", _BY_SIZE | {"U"}, {}),
        _declare_learner("random", "baselines:fit_random", _BY_SIZE | {"gamma_grid", "random_draws"}, {}),
        *(
            _declare_classifier(name, f"dgt.learners.classifier_baselines:{name.upper()}", is_built_in=True)
            for name in ("logistic", "forest", "boosting", "knn")
        ),
        _declare_learner("smo", "chunked:fit_smo", _SVM | {"alpha_cutoff"}, _FIXED_C),
        _declare_learner(
            "chunk-seq", "chunked:fit_sequential", _CHUNKED, _FIXED_C | _PASS_DEFAULTS, depends_on_memory=True
        ),
        _declare_learner(
            "chunk-tree",
            "chunked:fit_tree",
            _CHUNKED | {"max_chunks"},
            _FIXED_C | _PASS_DEFAULTS,
            depends_on_memory=True,
            distributes_chunks=True,
        ),
        _declare_learner(
            "auto",
            "auto:fit_auto",
            _SVM | {"L", "time_budget", "metric"},
            {"engine": "native"},
            selects_kernel=True,
            depends_on_memory=True,
        ),
    ]
}


def list_methods() -> list[str]:
    """Return the names of the built-in learners and of the installed entry points."""
    return list({**_BUILT_IN_LEARNERS, **_find_entry_points()})


def get_learner(name: str) -> Learner:
    """Return the learner `name`. A plug-in is imported, to tell a function from a classifier class."""
    if name in _BUILT_IN_LEARNERS:
        return _BUILT_IN_LEARNERS[name]
    target = name if ":" in name else _find_entry_points().get(name)
    if target is None:
        raise make_unknown_name_error("method", name, list_methods())
    learner = Learner(name, target, frozenset(SETTING_KEYS))
    is_classifier = hasattr(learner.load_function(), "classifier_type")
    return _declare_classifier(name, target) if is_classifier else learner


def _find_entry_points() -> dict[str, str]:
    from importlib.metadata import entry_points  # slow to import, and seldom needed

    return {point.name: f"{point.module}:{point.attr}" for point in entry_points(group=ENTRY_POINT_GROUP)}
