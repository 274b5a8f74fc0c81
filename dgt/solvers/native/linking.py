"""Lazy linking of compiled functions.

Numba copies a callee into each caller and optimises it again, so compile time grows with the call depth. A
lazily linked function is instead called through a pointer that its first call resolves. It is compiled once
per signature, and only if it runs.
"""

import functools
import importlib
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin

from dgt.runtime.compilation import omit_python_wrapper


def link_lazily(return_type: Any = types.none, has_python_callers: bool = False) -> Callable[[Any], Any]:
    """Return a decorator for a module-level dispatcher that returns a scalar of `return_type`."""

    def decorate_dispatcher(dispatcher: Any) -> Any:
        def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return emit_lazy_call(context, builder, dispatcher, signature, arguments)

        return define_builtin(dispatcher, return_type, generate_code, has_python_callers)

    return decorate_dispatcher


def define_builtin(
    dispatcher: Any, return_type: Any, generate_code: Callable[..., Any], has_python_callers: bool = False
) -> Any:
    """Return a function that calls `dispatcher` from Python, and that Numba lowers with `generate_code`."""
    if not has_python_callers:
        omit_python_wrapper(dispatcher)

    @functools.wraps(dispatcher, updated=())
    def call_dispatcher(*arguments: Any) -> Any:
        if not has_python_callers:
            raise TypeError(f"{dispatcher.__name__} can be called only from compiled code")
        return dispatcher(*arguments)

    class Template(AbstractTemplate):
        key = staticmethod(call_dispatcher)

        def generic(self, argument_types: Any, _: Any) -> Any:
            return return_type(*map(types.unliteral, argument_types))

    infer_global(call_dispatcher, types.Function(Template))
    lower_builtin(call_dispatcher, types.VarArg(types.Any))(generate_code)
    return call_dispatcher


def resolve_address(module_name: str, function_name: str, signature: Any) -> int:
    """Return the address of a lazily linked function for `signature`, compiled or loaded from the cache."""
    dispatcher = getattr(importlib.import_module(module_name), function_name).__wrapped__
    dispatcher.compile(signature.args)
    result = dispatcher.overloads[signature.args]
    if types.unliteral(result.signature.return_type) != signature.return_type:
        raise TypeError(
            f"{function_name} returns {result.signature.return_type}, not {signature.return_type}"
        )
    return int(result.library.get_pointer_to_function(result.fndesc.llvm_func_name))


def emit_address_lookup(context: Any, builder: Any, dispatcher: Any, signature: Any) -> Any:
    """Emit code that returns the address of `dispatcher`, and calls `resolve_address` the first time."""
    name = builder.module.get_unique_name(f"address.{dispatcher.__name__}")
    slot = cgutils.add_global_variable(builder.module, cgutils.voidptr_t, name)
    slot.linkage, slot.initializer = "internal", cgutils.voidptr_t(None)
    with cgutils.if_unlikely(builder, cgutils.is_null(builder, builder.load(slot))):
        python = context.get_python_api(builder)
        gil_state = python.gil_ensure()
        resolver = functools.partial(resolve_address, dispatcher.__module__, dispatcher.__name__, signature)
        resolver_object = python.unserialize(python.serialize_object(resolver))
        with builder.if_then(cgutils.is_not_null(builder, resolver_object)):
            address = python.call_function_objargs(resolver_object, [])
            python.decref(resolver_object)
            with builder.if_then(cgutils.is_not_null(builder, address)):
                builder.store(python.long_as_voidptr(address), slot)
                python.decref(address)
        python.gil_release(gil_state)
        with builder.if_then(cgutils.is_null(builder, builder.load(slot))):
            context.call_conv.return_exc(builder)
    return builder.load(slot)


def emit_indirect_call(context: Any, builder: Any, address: Any, signature: Any, arguments: Any) -> Any:
    """Emit a call of the function at `address`, and return Numba's status and result."""
    function_type = context.call_conv.get_function_type(signature.return_type, signature.args)
    function = builder.bitcast(address, ir.PointerType(function_type))
    pairs = zip(arguments, signature.args, strict=True)
    borrowed = [_emit_borrow(context, builder, *pair) for pair in pairs]
    # `call_function` reads the type of the result pointer from the attribute `args` of a declaration.
    function.args = [argument_type(None) for argument_type in function_type.args]
    return context.call_conv.call_function(builder, function, signature.return_type, signature.args, borrowed)


def emit_lazy_call(context: Any, builder: Any, dispatcher: Any, signature: Any, arguments: Any) -> Any:
    """Emit a call of `dispatcher` that propagates its exception, and return its result."""
    address = emit_address_lookup(context, builder, dispatcher, signature)
    status, result = emit_indirect_call(context, builder, address, signature, arguments)
    with cgutils.if_unlikely(builder, status.is_error):
        context.call_conv.return_status_propagate(builder, status)
    return result


def _emit_borrow(context: Any, builder: Any, value: Any, value_type: Any) -> Any:
    """Return `value` with no owner on its arrays, so that threads do not contend for reference counts."""
    if isinstance(value_type, types.Array):
        index = context.data_model_manager[value_type].get_field_position("meminfo")
        return builder.insert_value(value, value.type.elements[index](None), index)
    field_types: Any = value_type if isinstance(value_type, types.BaseTuple) else ()
    for index, field_type in enumerate(field_types):
        field = _emit_borrow(context, builder, builder.extract_value(value, index), field_type)
        value = builder.insert_value(value, field, index)
    return value
