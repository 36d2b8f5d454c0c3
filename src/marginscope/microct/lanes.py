"""Vectors of 32 integers for kernels, which LLVM fits to whatever processor it finds.

numba vectorises only plain loops over memory. With these, a value stays in registers through a
loop that ends when all of its lanes are done. Arithmetic wraps at the width of the array that a
vector came from, a number beside a vector stands for 32 of itself, and nothing checks bounds.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 32
# The decorated functions are called without their first argument, which types cannot say.
_intrinsic: Any = intrinsic
_INDEX = ir.IntType(32)


def aligned_zeros(shape: tuple[int, ...], dtype: type[np.integer]) -> np.ndarray:
    """A vector that straddles two cache lines takes twice as long to load or store."""
    spare = np.zeros(math.prod(shape) + LANES, dtype)
    return spare[-spare.ctypes.data % 64 // spare.itemsize :][: math.prod(shape)].reshape(shape)


class _Lanes(types.Type):
    def __init__(self, bitwidth: int) -> None:
        self.bitwidth = bitwidth
        super().__init__(f"Lanes{bitwidth}")


@register_model(_Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Lanes) -> None:
        super().__init__(manager, kind, ir.VectorType(ir.IntType(kind.bitwidth), LANES))


def _spread(builder: Any, value: Any, vector: Any) -> Any:
    if isinstance(value.type, ir.VectorType):
        return value
    narrow = value.type.width > vector.element.width
    return _repeat(builder, (builder.trunc if narrow else builder.sext)(value, vector.element))


def _repeat(builder: Any, value: Any) -> Any:
    first = builder.insert_element(ir.VectorType(value.type, LANES)(None), value, _INDEX(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INDEX, LANES)(None))


def _define(function: Any, emit: Callable[..., Any], result: _Lanes | None = None) -> None:
    """Let ``function`` take a vector, and then a vector or a number."""

    @type_callable(function)
    def typer(_: Any) -> Any:
        return lambda a, b: (result or a) if isinstance(a, _Lanes) else None

    @lower_builtin(function, _Lanes, types.Any)
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        a, b = arguments
        return emit(builder, a, _spread(builder, b, a.type))


_define(operator.add, ir.IRBuilder.add)
_define(operator.sub, ir.IRBuilder.sub)
_define(operator.mul, ir.IRBuilder.mul)
_define(operator.and_, ir.IRBuilder.and_)
_define(operator.or_, ir.IRBuilder.or_)
_define(operator.rshift, ir.IRBuilder.ashr)
_define(operator.gt, lambda builder, a, b: builder.icmp_signed(">", a, b), _Lanes(1))
_define(operator.lt, lambda builder, a, b: builder.icmp_signed("<", a, b), _Lanes(1))
_define(min, lambda builder, a, b: builder.select(builder.icmp_signed("<", a, b), a, b))
_define(max, lambda builder, a, b: builder.select(builder.icmp_signed(">", a, b), a, b))


def _pointer(context: Any, builder: Any, array_type: Any, array: Any, at: Any) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    vector = context.get_value_type(_Lanes(array_type.dtype.bitwidth))
    return builder.bitcast(builder.gep(data, [at]), vector.as_pointer())


@_intrinsic
def load(_: Any, array: Any, at: Any) -> Any:
    """The values of a contiguous array from the flat index ``at`` on."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_pointer(context, builder, array, *arguments), align=1)

    return _Lanes(array.dtype.bitwidth)(array, types.int64), generate


@_intrinsic
def store(_: Any, array: Any, at: Any, values: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _pointer(context, builder, array, *arguments[:2]), align=1)

    return types.void(array, types.int64, values), generate


@_intrinsic
def where(_: Any, condition: Any, values: Any, otherwise: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(*arguments[:2], _spread(builder, arguments[2], arguments[1].type))

    return values(condition, values, otherwise), generate


@_intrinsic
def bits(_: Any, condition: Any) -> Any:
    """A comparison's result as an integer, whose bit i is lane i."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.zext(builder.bitcast(arguments[0], ir.IntType(LANES)), ir.IntType(64))

    return types.int64(condition), generate


@_intrinsic
def lowest_bit(_: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], ir.IntType(1)(1))

    return types.int64(types.int64), generate


@_intrinsic
def root(_: Any, values: Any, factor: Any) -> Any:
    """The square root of ``values`` × ``factor`` in single precision, rounded down."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        reals = ir.VectorType(ir.FloatType(), LANES)
        scaled = builder.fmul(builder.sitofp(arguments[0], reals), _repeat(builder, arguments[1]))
        sqrt = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(reals, [reals]), f"llvm.sqrt.v{LANES}f32"
        )
        return builder.fptosi(builder.call(sqrt, [scaled]), arguments[0].type)

    return values(values, types.float32), generate
