"""Runs Numba's LLVM optimisation passes, in a worker process if there is a second core.

llvmlite serialises all calls with one lock, so a thread could not overlap them with Numba's own work.
"""

import atexit
import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from itertools import islice
from typing import IO, Any, NamedTuple

import llvmlite.binding as llvm
import numba
from numba.core.codegen import JITCPUCodegen

from dgt.runtime.threads import count_available_cores

MIN_SINGLE_PASS_NUMBA = (0, 68)
MAX_INLINED_INSTRUCTIONS = 400  # several times LLVM's own inlining threshold


class OptimizerInput(NamedTuple):
    sources: list[str]  # LLVM assembly
    callee_bitcodes: list[bytes]


class OptimizedModule(NamedTuple):
    bitcode: bytes
    is_inlinable: bool


def submit_module(get_input: Callable[[], OptimizerInput]) -> Future[OptimizedModule]:
    """Optimise `get_input()`, which is called after all previously submitted modules are finished."""
    return _get_optimizer(os.getpid()).submit(get_input)


def parse_callee(bitcode: bytes) -> Any:
    """Return the module in `bitcode`, with a linkage that lets several callers each include its functions."""
    module = llvm.parse_bitcode(bitcode)
    for function in _list_exported_functions(module):
        function.linkage = "linkonce_odr"
    return module


def _list_exported_functions(module: Any) -> list[Any]:
    return [
        each for each in module.functions if not each.is_declaration and each.linkage == llvm.Linkage.external
    ]


@cache
def _get_codegen() -> Any:
    return JITCPUCodegen("dgt.optimizer")


def _optimize_module(request: OptimizerInput) -> OptimizedModule:
    library = _get_codegen().create_library("dgt")
    module = library._final_module
    for source in request.sources:
        module.link_in(llvm.parse_assembly(source))
    for bitcode in request.callee_bitcodes:
        module.link_in(parse_callee(bitcode))
    if numba.version_info.short >= MIN_SINGLE_PASS_NUMBA:
        # Numba would run its full pipeline twice, after one for each function, for code that is no faster.
        passes, builder = _get_codegen()._module_pass_manager()
        passes.run(module, builder)
    else:
        library._optimize_functions(module)
        library._optimize_final_module()
        module = library._final_module
    blocks = (block for function in _list_exported_functions(module) for block in function.blocks)
    instructions = (instruction for block in blocks for instruction in block.instructions)
    is_inlinable = next(islice(instructions, MAX_INLINED_INSTRUCTIONS, None), None) is None
    return OptimizedModule(module.as_bitcode(), is_inlinable)


class _Optimizer:
    """Optimises modules in order. Without a working subprocess it does so itself, with the same result."""

    def __init__(self) -> None:
        self._thread: ThreadPoolExecutor | None = None
        if count_available_cores() > 1 and sys.executable and not getattr(sys, "frozen", False):
            with suppress(OSError, RuntimeError):  # the system refused a process or a thread
                thread = ThreadPoolExecutor(1, thread_name_prefix="dgt-optimizer")
                self._worker = thread.submit(_start_worker).result()
                self._thread = thread

    def submit(self, get_input: Callable[[], OptimizerInput]) -> Future[OptimizedModule]:
        if self._thread:
            return self._thread.submit(lambda: self._call_worker(get_input()))
        future: Future[OptimizedModule] = Future()
        future.set_result(_optimize_module(get_input()))
        return future

    def _call_worker(self, request: OptimizerInput) -> OptimizedModule:
        try:
            _send_message(request, self._worker.stdin)
            return OptimizedModule(*pickle.load(self._worker.stdout))
        except (OSError, EOFError, ValueError, pickle.UnpicklingError):
            _stop_worker(self._worker)
            return _optimize_module(request)


@cache
def _get_optimizer(process_id: int) -> _Optimizer:
    """Return the optimizer of `process_id`, since a fork must not share its parent's pipes."""
    return _Optimizer()


def _start_worker() -> Any:
    worker = subprocess.Popen(
        [sys.executable, "-P", "-m", __name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
    )
    atexit.register(_stop_worker, worker)
    return worker


def _stop_worker(worker: Any) -> None:
    with suppress(OSError), worker:
        worker.kill()


def _send_message(message: tuple, stream: IO[bytes]) -> None:
    pickle.dump(tuple(message), stream)
    stream.flush()


if __name__ == "__main__":
    with suppress(EOFError):
        while True:
            _send_message(_optimize_module(OptimizerInput(*pickle.load(sys.stdin.buffer))), sys.stdout.buffer)
