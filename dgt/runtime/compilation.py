"""The decorators through which dgt compiles with Numba. Editing this file recompiles everything."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numba
from numba.core.registry import CPUDispatcher
from numba.extending import register_jitable

from dgt.runtime.code_cache import CodeCache
from dgt.runtime.garbage import pause_garbage_collection

OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def compile_cached(function: Callable[..., Any]) -> Any:
    """Compile `function` at its first call with each signature, and cache the code on disk."""
    # Both options are explicit, because Numba would inherit them from whichever caller is compiled first.
    return _create_dispatcher(function, fastmath=False, _nrt=True)


def compile_fastmath(function: Callable[..., Any]) -> Any:
    """Like `compile_cached`, for a short loop that allocates nothing and whose sums may be reordered."""
    return _create_dispatcher(function, fastmath={"reassoc", "contract", "nsz"}, _nrt=False)


def compile_when_called(function: Callable[..., Any]) -> Any:
    """Leave `function` interpreted for Python callers, and compile it for compiled callers."""
    return register_jitable(**OPTIONS)(function)


def omit_python_wrapper(dispatcher: Any) -> None:
    """Compile `dispatcher` for calls by address only. A wrapper that unboxes tuples is slow to compile."""
    if isinstance(dispatcher, _EntryDispatcher):
        dispatcher.targetoptions["no_cpython_wrapper"] = True


def _create_dispatcher(function: Callable[..., Any], **options: Any) -> Any:
    return function if numba.config.DISABLE_JIT else _EntryDispatcher(function, OPTIONS | options)


class _EntryDispatcher(CPUDispatcher):
    """Serves Python callers from the disk cache. Compiled callers get a variant with no Python wrapper."""

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        self._callee = numba.njit(function, no_cpython_wrapper=True, **options)
        super().__init__(function, {}, {"nopython": True, **options})
        self._compiler.compile = partial(_compile_signature, self._compiler.compile, self.targetctx)
        if function.__closure__ is None:  # the cache key omits captured variables
            self._cache = CodeCache(function)

    @property
    def _numba_type_(self) -> Any:
        return self._callee._numba_type_


def _compile_signature(compile_function: Callable[..., Any], target_context: Any, *signature: Any) -> Any:
    from dgt.runtime.linking import defer_linking

    with defer_linking(target_context.codegen()), pause_garbage_collection():
        return compile_function(*signature)
