"""Vector operations for Numba kernels, as portable LLVM IR.

A *tile* is a few vectors of LANES elements that stay in registers. Its size must be known at
compile time, so it is passed as the length of a tuple: `width = (0,) * 7` selects tiles of seven
vectors. An `offset` is a flat element index into an array, and is not bounds-checked.

As in every Numba intrinsic, each function receives the types of its arguments, and its nested
`generate` receives their values in the same order.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from denn.nn.cpu.codegen import (
    INT32,
    LANES,
    Tile,
    broadcast_scalar,
    clamp_unsigned,
    define_elementwise,
    get_address,
    get_vector_address,
    load_clamped_index,
    load_vector,
    multiply_add,
    shuffle_lanes,
    unpack_tile,
)


@intrinsic
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """Return `a * b + c`."""
    return define_elementwise(multiply_add, types.float32, a, b, c)


@intrinsic
def add(_: Any, a: Any, b: Any) -> Any:
    """Return `a + b`."""
    return define_elementwise(lambda builder, a, b: builder.fadd(a, b), types.float32, a, b)


@intrinsic
def scale_indices(_: Any, indices: Any, maximum: Any, factor: Any) -> Any:
    """Clamp int32 `indices` to [0, maximum], and multiply them by `factor`."""

    def scale(builder: Any, indices: Any, maximum: Any, factor: Any) -> Any:
        return builder.mul(clamp_unsigned(builder, indices, maximum), factor)

    return define_elementwise(scale, types.int32, indices, maximum, factor)


@intrinsic
def select_if_greater(_: Any, value: Any, maximum: Any, if_true: Any, if_false: Any) -> Any:
    """Select by `value > maximum`. As in `torch.max`, the first NaN is the greatest value."""

    def select(builder: Any, value: Any, maximum: Any, if_true: Any, if_false: Any) -> Any:
        is_greater = builder.and_(
            builder.fcmp_unordered(">", value, maximum),
            builder.fcmp_ordered("ord", maximum, maximum),
        )
        return builder.select(is_greater, if_true, if_false)

    return define_elementwise(select, if_false.dtype, value, maximum, if_true, if_false)


@intrinsic(prefer_literal=True)
def fma_if_match(_: Any, key: Any, probe: Any, is_bitmask: Any, a: Any, b: Any, c: Any) -> Any:
    """Return `a * b + c` in the lanes where `key` matches `probe`, and `c` in the others.

    A key matches if it equals `probe` or, with the literal `is_bitmask`, has the bit `probe` set.
    """
    if not isinstance(is_bitmask, types.BooleanLiteral):
        return None

    def accumulate(builder: Any, key: Any, probe: Any, _: Any, a: Any, b: Any, c: Any) -> Any:
        zero = ir.Constant(key.type, None)
        if not is_bitmask.literal_value:
            match = builder.icmp_unsigned("==", key, probe)
        elif LANES == 16:
            match = builder.icmp_unsigned("!=", builder.and_(key, probe), zero)
        else:
            match = builder.icmp_unsigned("==", builder.and_(key, probe), probe)
        # AVX-512 masks an instruction at no cost. Elsewhere an AND is faster than a blend.
        if LANES == 16:
            return builder.select(match, multiply_add(builder, a, b, c), c)
        return multiply_add(builder, builder.select(match, a, ir.Constant(a.type, None)), b, c)

    return define_elementwise(accumulate, types.float32, key, probe, is_bitmask, a, b, c)


@intrinsic
def fill(_: Any, value: Any, width: Any) -> Any:
    """Return a tile with `value` in every lane."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return cgutils.pack_array(builder, [broadcast_scalar(builder, args[0])] * width.count)

    return Tile(value, width.count)(value, width), generate


@intrinsic
def load_scalar(_: Any, array: Any, offset: Any) -> Any:
    """Return one element."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(get_address(context, builder, array, *args))

    return array.dtype(array, types.intp), generate


@intrinsic
def store_scalar(_: Any, array: Any, offset: Any, value: Any) -> Any:
    """Store one element."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], get_address(context, builder, array, *args[:2]))

    return types.void(array, types.intp, array.dtype), generate


@intrinsic
def load_index(_: Any, array: Any, offset: Any, count: Any) -> Any:
    """Return an element clamped to [0, count), so that a corrupt table cannot overrun an array."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return load_clamped_index(builder, get_address(context, builder, array, *args[:2]), args[2])

    return types.intp(array, types.intp, types.intp), generate


@intrinsic
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Prefetch a cache line into L2. `offset` may lie outside the array."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        function_type = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, INT32, INT32, INT32])
        function = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
        data = context.make_array(array)(context, builder, args[0]).data
        address = builder.bitcast(builder.gep(data, [args[1]]), cgutils.voidptr_t)
        builder.call(function, [address, INT32(0), INT32(2), INT32(1)])

    return types.void(array, types.intp), generate


@intrinsic
def load(_: Any, array: Any, offset: Any, width: Any) -> Any:
    """Return a tile of contiguous elements."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = get_address(context, builder, array, *args[:2])
        vectors = [load_vector(builder, address, index) for index in range(width.count)]
        return cgutils.pack_array(builder, vectors)

    return Tile(array.dtype, width.count)(array, types.intp, width), generate


@intrinsic
def load_every_fourth(_: Any, array: Any, offset: Any, width: Any) -> Any:
    """Return a tile of the elements at `offset`, `offset + 4`, and so on."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = get_address(context, builder, array, *args[:2])
        vectors = [load_vector(builder, address, index) for index in range(4 * width.count)]
        for _ in range(2):
            pairs = zip(vectors[::2], vectors[1::2], strict=True)
            vectors = [shuffle_lanes(builder, a, b, range(0, 2 * LANES, 2)) for a, b in pairs]
        return cgutils.pack_array(builder, vectors)

    return Tile(array.dtype, width.count)(array, types.intp, width), generate


@intrinsic
def store(_: Any, array: Any, offset: Any, tile: Any) -> Any:
    """Store a tile contiguously."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = get_address(context, builder, array, *args[:2])
        for index, vector in enumerate(unpack_tile(builder, args[2])):
            builder.store(vector, get_vector_address(builder, address, index), align=4)

    return types.void(array, types.intp, tile), generate


@intrinsic
def store_rows(_: Any, array: Any, offset: Any, stride: Any, tile: Any, width: Any) -> Any:
    """Store a tile as rows of `width` vectors, `stride` elements apart."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = get_address(context, builder, array, *args[:2])
        for index, vector in enumerate(unpack_tile(builder, args[3])):
            if index and index % width.count == 0:
                address = builder.gep(address, [args[2]])
            target = get_vector_address(builder, address, index % width.count)
            builder.store(vector, target, align=4)

    return types.void(array, types.intp, types.intp, tile, width), generate


@intrinsic
def store_positive_mask(
    _: Any, array: Any, byte_offset: Any, byte_stride: Any, tile: Any, width: Any
) -> Any:
    """As `store_rows`, but store one bit for each lane, which is set if it is positive or NaN."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        data = context.make_array(array)(context, builder, args[0]).data
        address = builder.gep(builder.bitcast(data, cgutils.voidptr_t), [args[1]])
        for index, vector in enumerate(unpack_tile(builder, args[3])):
            if index and index % width.count == 0:
                address = builder.gep(address, [args[2]])
            is_positive = builder.fcmp_unordered(">", vector, ir.Constant(vector.type, None))
            bits = builder.bitcast(is_positive, ir.IntType(LANES))
            target = builder.gep(address, [INT32(index % width.count * LANES // 8)])
            builder.store(bits, builder.bitcast(target, bits.type.as_pointer()), align=1)

    return types.void(array, types.intp, types.intp, tile, width), generate


@intrinsic
def copy_four_words(
    _: Any, source: Any, source_offset: Any, target: Any, target_offset: Any
) -> Any:
    """Copy four adjacent elements with one load and one store."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        words = load_vector(builder, get_address(context, builder, source, *args[:2]), length=4)
        address = get_address(context, builder, target, *args[2:])
        builder.store(words, get_vector_address(builder, address, length=4), align=4)

    return types.void(source, types.intp, target, types.intp), generate


def _exchange_lanes(builder: Any, a: Any, b: Any, group_size: int) -> tuple[Any, Any]:
    """Swap the odd groups of `group_size` lanes in `a` with the even groups in `b`."""
    first = [lane - group_size + LANES if lane & group_size else lane for lane in range(LANES)]
    second = [lane + group_size for lane in first]
    return shuffle_lanes(builder, a, b, first), shuffle_lanes(builder, a, b, second)


@intrinsic
def transpose_square(
    _: Any,
    source: Any,
    source_offset: Any,
    source_stride: Any,
    target: Any,
    target_offset: Any,
    target_stride: Any,
) -> Any:
    """Transpose LANES × LANES elements. Each stride is the distance between two rows."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        def get_row_addresses(array_type: Any, array: Any, offset: Any, stride: Any) -> list[Any]:
            offsets = [
                builder.add(offset, builder.mul(stride, stride.type(row))) for row in range(LANES)
            ]
            return [get_address(context, builder, array_type, array, offset) for offset in offsets]

        rows = [load_vector(builder, address) for address in get_row_addresses(source, *args[:3])]
        for size in (1 << bit for bit in range(LANES.bit_length() - 1)):
            for row in (row for row in range(LANES) if not row & size):
                rows[row], rows[row + size] = _exchange_lanes(
                    builder, rows[row], rows[row + size], size
                )
        for vector, address in zip(rows, get_row_addresses(target, *args[3:]), strict=True):
            builder.store(vector, get_vector_address(builder, address), align=4)

    return types.void(source, types.intp, types.intp, target, types.intp, types.intp), generate
