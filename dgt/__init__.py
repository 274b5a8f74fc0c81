"""Tune, train and compare kernel SVMs, with gamma in closed form."""

from importlib import import_module

__version__ = "0.1.0"

# Imported on first use, so that `dgt --help` does not wait for NumPy.
_DEFINING_MODULES = {
    "direct_gamma": "dgt.kernels.gamma",
    "DGTClassifier": "dgt.estimator",
    "load_model": "dgt.predictor.predictor",
    "load_results": "dgt.bench.frame",
    "DgtError": "dgt.runtime.errors",
    "DgtWarning": "dgt.runtime.errors",
}
__all__ = list(_DEFINING_MODULES)


def __getattr__(name: str) -> object:
    if name not in _DEFINING_MODULES:
        raise AttributeError(f"module 'dgt' has no attribute {name!r}")
    return getattr(import_module(_DEFINING_MODULES[name]), name)
