"""The disk cache of compiled code: one checksummed file for each function, signature and target.

It replaces Numba's cache, which fails on a damaged file, loses entries when two processes update its
index, and ignores a read-only directory.
"""

import hashlib
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import llvmlite
import numba
from numba.core import caching, compiler, serialize, sigutils, types
from numba.core.runtime import rtsys
from platformdirs import user_cache_path

from dgt.runtime.files import get_resource_path, write_atomically
from dgt.runtime.source_stamp import compute_source_stamp

_ANNOUNCEMENT = "dgt is compiling for this processor, which takes up to a minute; later runs reuse the code."
_CHECKSUM_SIZE = hashlib.sha256().digest_size
_TOOLCHAIN = (sys.implementation.cache_tag, numba.__version__, llvmlite.__version__)
_CODE_GENERATION_SETTINGS = ("OPT", "BOUNDSCHECK", "LOOP_VECTORIZE", "SLP_VECTORIZE", "DEBUGINFO_DEFAULT")

used_paths: set[Path] = set()  # the files that this process has read or written


class CodeCache(caching.NullCache):
    """The cached specialisations of `function`, behind the interface that Numba's dispatcher calls."""

    def __init__(self, function: Callable[..., Any]) -> None:
        source_path = Path(function.__code__.co_filename)
        self._name = f"{source_path.stem}.{function.__name__}"
        self._identity = (
            function.__module__,
            function.__qualname__,
            function.__code__.co_firstlineno,
            compute_source_stamp(function.__module__),
        )
        if numba.config.CACHE_DIR:
            self._directories = [Path(numba.config.CACHE_DIR, "dgt")]
        else:
            self._directories = [source_path.parent / "__pycache__", user_cache_path("dgt") / "compiled"]

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        """Return the compiled code for `signature`, or None if no directory has an intact copy."""
        rtsys.initialize(target_context)  # Numba's own cache also imports its compiler, which takes 0.2 s
        file_name = self._get_file_name(signature, target_context.codegen())
        for directory in [*self._directories, get_resource_path("compiled")]:
            with suppress(OSError):
                content = (directory / file_name).read_bytes()
                checksum, payload = content[:_CHECKSUM_SIZE], content[_CHECKSUM_SIZE:]
                if hashlib.sha256(payload).digest() == checksum:
                    used_paths.add(directory / file_name)
                    return compiler.CompileResult._rebuild(target_context, *pickle.loads(payload))
        _announce_compilation()
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        """Store `result` in the first writable directory, if there is one."""
        if result.library.has_dynamic_globals:  # it holds addresses that are valid in this process only
            return
        payload = serialize.dumps(result._reduce())
        file_name = self._get_file_name(signature, result.codegen)
        for directory in self._directories:
            with suppress(OSError):
                directory.mkdir(parents=True, exist_ok=True)
                with write_atomically(directory / file_name) as temporary_path:
                    temporary_path.write_bytes(hashlib.sha256(payload).digest() + payload)
                used_paths.add(directory / file_name)
                return

    def _get_file_name(self, signature: Any, codegen: Any) -> str:
        argument_types = [_describe_type(each) for each in sigutils.normalize_signature(signature)[0]]
        settings = [getattr(numba.config, name) for name in _CODE_GENERATION_SETTINGS]
        key = (self._identity, argument_types, codegen.magic_tuple(), _TOOLCHAIN, settings)
        return f"{self._name}-{hashlib.sha256(repr(key).encode()).hexdigest()[:24]}.nbc"


def _describe_type(numba_type: Any) -> object:
    """Return a key for `numba_type`. Its name alone omits a named tuple's module and fields."""
    if not isinstance(numba_type, types.BaseTuple):
        return str(numba_type)
    element_types = [_describe_type(each) for each in numba_type.types]
    if isinstance(numba_type, types.BaseNamedTuple):
        return repr(numba_type.instance_class), numba_type.fields, element_types
    return element_types


_is_announced = False


def _announce_compilation() -> None:
    global _is_announced
    if not _is_announced and sys.stderr:
        with suppress(OSError):
            print(_ANNOUNCEMENT, file=sys.stderr, flush=True)
    _is_announced = True
