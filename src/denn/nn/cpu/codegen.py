"""The vector type of the kernels, and the LLVM IR builders that `simd` composes."""

from collections.abc import Callable, Sequence
from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import models, register_model


def _has_avx512() -> bool:
    features = numba.config.CPU_FEATURES
    if features is None:
        features = numba.core.codegen.get_host_cpu_features()
    return "+avx512f" in features.split(",")


LANES = 16 if _has_avx512() else 8
INT32 = ir.IntType(32)


class Tile(types.Type):
    """The Numba type of `count` vectors of LANES elements, which stay in registers."""

    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"Tile({dtype}, {count})")


@register_model(Tile)
class _TileModel(models.PrimitiveModel):
    def __init__(self, manager: Any, tile: Tile) -> None:
        vector = ir.VectorType(manager.lookup(tile.dtype).get_value_type(), LANES)
        super().__init__(manager, tile, ir.ArrayType(vector, tile.count))


def unpack_tile(builder: Any, tile: Any) -> list[Any]:
    """Return the vectors of `tile`."""
    return [builder.extract_value(tile, index) for index in range(tile.type.count)]


def shuffle_lanes(builder: Any, a: Any, b: Any, lanes: Sequence[int]) -> Any:
    """Return the elements of the concatenation of `a` and `b` at the indices `lanes`."""
    return builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(INT32, len(lanes)), list(lanes)))


def broadcast_scalar(builder: Any, value: Any) -> Any:
    """Return a vector with `value` in every lane."""
    undefined = ir.Constant(ir.VectorType(value.type, LANES), ir.Undefined)
    vector = builder.insert_element(undefined, value, INT32(0))
    return shuffle_lanes(builder, vector, undefined, [0] * LANES)


def get_address(context: Any, builder: Any, array_type: Any, array: Any, offset: Any) -> Any:
    """Return a pointer to the element of `array` at the flat index `offset`."""
    data = context.make_array(array_type)(context, builder, array).data
    return builder.gep(data, [offset], inbounds=True)


def get_vector_address(builder: Any, address: Any, index: int = 0, length: int = LANES) -> Any:
    """Return a pointer to vector number `index`, of `length` elements each, from `address`."""
    pointer_type = ir.VectorType(address.type.pointee, length).as_pointer()
    element = builder.gep(address, [INT32(index * length)], inbounds=True)
    return builder.bitcast(element, pointer_type)


def load_vector(builder: Any, address: Any, index: int = 0, length: int = LANES) -> Any:
    """Load the vector at `get_vector_address`, which need not be aligned."""
    return builder.load(get_vector_address(builder, address, index, length), align=4)


def concatenate_vectors(builder: Any, vectors: list[Any]) -> Any:
    """Concatenate a power-of-two number of vectors of equal length."""
    while len(vectors) > 1:
        lanes = range(2 * vectors[0].type.count)
        pairs = zip(vectors[::2], vectors[1::2], strict=True)
        vectors = [shuffle_lanes(builder, a, b, lanes) for a, b in pairs]
    return vectors[0]


def multiply_add(builder: Any, a: Any, b: Any, c: Any) -> Any:
    """Return `a * b + c`, fused where the processor has the instruction."""
    function_type = ir.FunctionType(a.type, [a.type] * 3)
    name = f"llvm.fmuladd.v{LANES}f32"
    function = cgutils.get_or_insert_function(builder.module, function_type, name)
    return builder.call(function, [a, b, c])


def clamp_unsigned(builder: Any, value: Any, maximum: Any) -> Any:
    """Return the unsigned minimum, which also maps a negative `value` to `maximum`."""
    return builder.select(builder.icmp_unsigned("<", value, maximum), value, maximum)


def load_clamped_index(builder: Any, address: Any, count: Any) -> Any:
    """Load the int32 at `address`, clamp it to [0, count), and extend it to the type of `count`."""
    value = builder.load(address)
    maximum = builder.trunc(builder.sub(count, count.type(1)), value.type)
    return builder.zext(clamp_unsigned(builder, value, maximum), count.type)


def define_elementwise(operation: Callable[..., Any], result_dtype: Any, *operands: Any) -> Any:
    """Return the signature and code generator that apply `operation` to each vector of a tile.

    `operands` are Numba types. Scalar operands are broadcast.
    """
    count = next(operand.count for operand in operands if isinstance(operand, Tile))

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        columns = [
            unpack_tile(builder, arg)
            if isinstance(operand, Tile)
            else [broadcast_scalar(builder, arg)] * count
            for operand, arg in zip(operands, args, strict=True)
        ]
        rows = zip(*columns, strict=True)
        return cgutils.pack_array(builder, [operation(builder, *row) for row in rows])

    return Tile(result_dtype, count)(*operands), generate
