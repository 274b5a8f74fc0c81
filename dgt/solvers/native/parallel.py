"""A parallel loop for compiled code, with a latency of about a microsecond.

The solving thread publishes a loop in a `queue` array and runs its tasks. Helper threads poll the queue and
claim tasks too. The solving thread waits only for claimed tasks, so the loop finishes with any number of
helpers. The tasks do not depend on that number, and so neither does any result.
"""

import ctypes
import sys
import threading
import time
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils

from dgt.kernels.simd import intrinsic
from dgt.runtime.compilation import compile_cached, compile_when_called
from dgt.runtime.resources import Resources
from dgt.solvers.native.linking import (
    define_builtin,
    emit_address_lookup,
    emit_indirect_call,
    emit_lazy_call,
    link_lazily,
)

Result = TypeVar("Result")

# Indices in a queue. The two counters have their own cache lines.
UNCLAIMED_COUNT, UNFINISHED_COUNT, TASK_COUNT, FUNCTION, FRAME, HAS_FAILED, IS_CLOSED = 0, 16, *range(32, 37)
QUEUE_SIZE = 48
POLLS_PER_YIELD = 2**11  # about a microsecond
MAX_IDLE_POLLS = 2**22  # a few milliseconds after its last task, a helper starts to sleep
SLEEP_SECONDS = 2e-5

_INT64 = ir.IntType(64)
_TASK_TYPE = ir.FunctionType(_INT64, [_INT64, _INT64])  # (frame address, task index) -> 1 if it failed

if sys.platform == "win32":
    _yield_function = ctypes.windll.kernel32.SwitchToThread
else:
    _yield_function = ctypes.CDLL(None).sched_yield
binding.add_symbol("dgt_yield_cpu", ctypes.cast(_yield_function, ctypes.c_void_p).value)
_yield_cpu = types.ExternalFunction("dgt_yield_cpu", types.int32())


def run_with_helpers(function: Callable[[np.ndarray], Result], resources: Resources) -> Result:
    """Return `function(queue)`, called on this thread while the other threads of `resources` poll `queue`."""
    queue, caller, results = np.zeros(QUEUE_SIZE, np.int64), threading.get_ident(), []

    def run_thread(_: int) -> None:
        if threading.get_ident() == caller and not queue[IS_CLOSED]:
            try:
                results.append(function(queue))
            finally:
                queue[IS_CLOSED] = 1
        while _poll_queue(queue):
            time.sleep(SLEEP_SECONDS)

    try:
        resources.map(run_thread, range(resources.threads))
    finally:
        queue[IS_CLOSED] = 1
    return results[0]


def parallelize(dispatcher: Any) -> Any:
    """Turn `dispatcher(task_index, *arguments)` into a compiled loop `(queue, task_count, *arguments)`."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        task_signature = types.none(types.int64, *signature.args[2:])
        address = emit_address_lookup(context, builder, dispatcher, task_signature)
        frame = cgutils.alloca_once_value(
            builder, cgutils.make_anonymous_struct(builder, [address, *arguments[2:]])
        )
        trampoline = _emit_trampoline(context, builder.module, frame.type, task_signature)
        loop_arguments = [
            *arguments[:2],
            builder.ptrtoint(trampoline, _INT64),
            builder.ptrtoint(frame, _INT64),
        ]
        loop_signature = types.none(signature.args[0], types.int64, types.int64, types.int64)
        return emit_lazy_call(context, builder, _run_loop, loop_signature, loop_arguments)

    return define_builtin(dispatcher, types.none, generate_code)


@compile_when_called
def count_tasks(item_count: int, task_size: int) -> int:
    return (item_count + task_size - 1) // task_size


def _emit_trampoline(context: Any, module: Any, frame_type: Any, signature: Any) -> Any:
    """Emit a function of `_TASK_TYPE` that calls the address in a frame with the frame's arguments."""
    function = ir.Function(module, _TASK_TYPE, module.get_unique_name("trampoline"))
    function.linkage = "internal"
    builder = ir.IRBuilder(function.append_basic_block())
    frame = builder.load(builder.inttoptr(function.args[0], frame_type))
    address, *arguments = cgutils.unpack_tuple(builder, frame)
    status, _ = emit_indirect_call(context, builder, address, signature, [function.args[1], *arguments])
    builder.ret(builder.zext(status.is_error, _INT64))
    return function


@intrinsic
def _call_trampoline(_: Any, address: Any, frame: Any, task_index: Any) -> Any:
    def generate_code(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.call(builder.inttoptr(arguments[0], ir.PointerType(_TASK_TYPE)), arguments[1:])

    return types.int64(types.int64, types.int64, types.int64), generate_code


def _emit_element_address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.gep(
        context.make_array(signature.args[0])(context, builder, arguments[0]).data, [arguments[1]]
    )


@intrinsic
def _load_atomically(_: Any, queue: Any, index: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load_atomic(
            _emit_element_address(context, builder, signature, arguments), "acquire", 8
        )

    return types.int64(queue, types.intp), generate_code


def _define_atomic_update(operation: str, queue: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _emit_element_address(context, builder, signature, arguments)
        return builder.atomic_rmw(operation, address, arguments[2], "seq_cst")

    return types.int64(queue, types.intp, types.int64), generate_code


@intrinsic
def _add_atomically(_: Any, queue: Any, index: Any, value: Any) -> Any:
    """Add `value` to `queue[index]`, and return its previous value."""
    return _define_atomic_update("add", queue)


@intrinsic
def _store_atomically(_: Any, queue: Any, index: Any, value: Any) -> Any:
    return _define_atomic_update("xchg", queue)


@compile_when_called
def _run_unclaimed_tasks(queue: np.ndarray) -> None:
    # The loop's description is read after a claim, because it cannot change until that task finishes.
    while True:
        unclaimed_count = _add_atomically(queue, UNCLAIMED_COUNT, -1)
        if unclaimed_count <= 0:
            return
        if _call_trampoline(queue[FUNCTION], queue[FRAME], queue[TASK_COUNT] - unclaimed_count):
            queue[HAS_FAILED] = 1
        _add_atomically(queue, UNFINISHED_COUNT, -1)


@link_lazily()
@compile_cached
def _run_loop(queue: np.ndarray, task_count: int, function: int, frame: int) -> None:
    if task_count == 1:
        if _call_trampoline(function, frame, 0):
            queue[HAS_FAILED] = 1
    elif task_count > 1:
        queue[TASK_COUNT], queue[FUNCTION], queue[FRAME] = task_count, function, frame
        _store_atomically(queue, UNFINISHED_COUNT, task_count)
        _store_atomically(queue, UNCLAIMED_COUNT, task_count)
        _run_unclaimed_tasks(queue)
        poll_count = 0
        while _load_atomically(queue, UNFINISHED_COUNT):
            poll_count += 1
            if poll_count % (16 * POLLS_PER_YIELD) == 0:
                _yield_cpu()
    if queue[HAS_FAILED]:
        raise MemoryError("a task of the native solver could not allocate its kernel block")


@compile_cached
def _poll_queue(queue: np.ndarray) -> bool:
    """Run tasks from `queue`. Return False when it is closed, or True when it is idle."""
    poll_count = MAX_IDLE_POLLS - 2 * POLLS_PER_YIELD  # an idle queue returns almost at once
    while poll_count < MAX_IDLE_POLLS:
        poll_count += 1
        if _load_atomically(queue, UNCLAIMED_COUNT) > 0:
            _run_unclaimed_tasks(queue)
            poll_count = 0
        elif poll_count % POLLS_PER_YIELD == 0:
            if _load_atomically(queue, IS_CLOSED):
                return False
            _yield_cpu()
    return True
