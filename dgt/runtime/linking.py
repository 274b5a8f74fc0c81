"""A replacement for Numba's code library that optimises each function once.

Numba links every callee into its caller, then optimises the result and generates machine code for it, so a
function at call depth n is processed n times. Here, a callee that is too large to inline is linked after
optimisation, and machine code is generated only for functions that Python calls.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from itertools import count
from typing import Any

import llvmlite.binding as llvm
import numba
from numba.core.cgutils import normalize_ir_text
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler_lock import global_compiler_lock

from dgt.runtime.llvm_optimizer import OptimizerInput, parse_callee, submit_module

# This module overrides private methods, so a later Numba compiles in its own, slower way.
LAST_TESTED_NUMBA = (0, 68)
_ENVIRONMENT_PREFIX = "_ZN08NumbaEnv"
_sequence_numbers = count()


@contextmanager
def defer_linking(codegen: Any) -> Iterator[None]:
    """Make Numba's `codegen` create `_DeferredLibrary` objects for the duration of the context."""
    with global_compiler_lock:
        original_class = codegen._library_class
        if numba.version_info.short <= LAST_TESTED_NUMBA:
            codegen._library_class = _DeferredLibrary
        try:
            yield
        finally:
            codegen._library_class = original_class


class _DeferredLibrary(JITCodeLibrary):
    """One function's code, which is optimised in the background and loaded only when it is needed."""

    def __init__(self, codegen: Any, name: str) -> None:
        super().__init__(codegen, name)
        self._sources: list[str] = []
        self._symbol_names: set[str] = set()
        self._is_loaded = False

    def add_ir_module(self, ir_module: Any) -> None:
        self._raise_if_finalized()
        self._sources.append(normalize_ir_text(str(ir_module)))
        self._symbol_names.update(ir_module.globals)

    def add_llvm_module(self, module: Any) -> None:
        self._sources.append(str(module))
        self._symbol_names.update(each.name for each in [*module.functions, *module.global_variables])

    def finalize(self) -> None:
        self._raise_if_finalized()
        libraries = dict.fromkeys(self._linking_libraries)
        self._callees = [each for each in libraries if isinstance(each, _DeferredLibrary)]
        other_bitcodes = [_get_bitcode(each) for each in libraries if each not in self._callees]

        def get_input() -> OptimizerInput:
            modules = [callee._future.result() for callee in self._callees]
            sources, self._sources = self._sources, []
            return OptimizerInput(
                sources, [each.bitcode for each in modules if each.is_inlinable] + other_bitcodes
            )

        self._future = submit_module(get_input)
        self._sequence_number = next(_sequence_numbers)
        self._define_environments()
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        """Return the address of `name`, or 0. Numba asks for the Python wrapper, which callees lack."""
        self._ensure_finalized()
        if name not in self._symbol_names:
            return 0
        self._load_machine_code()
        return super().get_pointer_to_function(name)

    def get_function(self, name: str) -> Any:
        self._load_machine_code()
        return super().get_function(name)

    def serialize_using_object_code(self) -> tuple[str, str, tuple[bytes, bytes]]:
        """Return the machine code, with empty functions in place of bitcode that no caller would link."""
        self._load_machine_code()
        names = [each.name for each in self._final_module.functions if not each.is_declaration]
        stubs = (f'define void @"{name}"() {{ ret void }}' for name in names if name in self._symbol_names)
        bitcode = llvm.parse_assembly("\n".join(stubs)).as_bitcode()
        return self.name, "object", (self._get_compiled_object(), bitcode)

    def _get_module_for_linking(self) -> Any:
        self._load_machine_code()
        return super()._get_module_for_linking()

    def _load_machine_code(self) -> None:
        self._ensure_finalized()
        if self._is_loaded:
            return
        self._final_module.link_in(llvm.parse_bitcode(self._future.result().bitcode))
        # The linker copies only referenced functions, so callers must precede their callees.
        for callee in sorted(self._find_callees(), key=lambda each: -each._sequence_number):
            module = callee._future.result()
            if not module.is_inlinable:
                self._final_module.link_in(parse_callee(module.bitcode))
        self._final_module.verify()
        self._finalize_final_module()
        self._is_loaded = True

    def _find_callees(self) -> set["_DeferredLibrary"]:
        """Return the direct and indirect callees."""
        callees: set[_DeferredLibrary] = set()
        pending = [self]
        while pending:
            new_callees = set(pending.pop()._callees) - callees
            callees |= new_callees
            pending += new_callees
        return callees

    def _define_environments(self) -> None:
        """Define the global variables in which Numba stores each function's environment."""
        names = [name for name in self._symbol_names if name.startswith(_ENVIRONMENT_PREFIX)]
        module = llvm.parse_assembly("".join(f'@"{name}" = common global i8* null\n' for name in names))
        self._codegen._add_module(module)
        self._finalize_specific()


@cache
def _get_bitcode(library: Any) -> bytes:
    return library._get_module_for_linking().as_bitcode()
