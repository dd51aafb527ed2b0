"""The register tile of the bilinear engine, written in LLVM vectors because numba has none."""

import sys
from functools import partial
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from repscope._compute.registers import MAX_ROWS


@intrinsic
def address(_: Any, array: Any) -> Any:
    """Where an array starts. Unlike a slice, an address costs no reference counting in a hot loop."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, args[0]).data
        return builder.ptrtoint(data, ir.IntType(64))

    return numba.int64(array), codegen


@intrinsic
def tile(
    _: Any, lanes: Any, rows: Any, a: Any, b: Any, order: Any, count: Any, out: Any, ahead: Any, step: Any
) -> Any:
    """`out[t, w] += sum over j < count of b[order[j], t] * a[j, w]`, summed in float32 registers.

    All arrays are addresses: `a` float32 (count, width), `b` float32 (n, rows), `order` int32, `out`
    float64 (rows, width). Turn j also prefetches `ahead + j * step`, which may be any address.
    The width is the length of the tuple `lanes`, which numba knows when it compiles.
    """
    width = len(lanes)

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> None:
        height, done = args[1], builder.append_basic_block("done")
        cases = builder.switch(height, done)
        for case in range(1, MAX_ROWS + 1):
            block = builder.append_basic_block(f"tile{case}")
            cases.add_case(height.type(case), block)
            builder.position_at_end(block)
            _emit(builder, width, case, *args[2:])
            builder.branch(done)
        builder.position_at_end(done)

    return numba.void(lanes, *[numba.int64] * 8), codegen


def _emit(
    builder: Any,
    width: int,
    rows: int,
    a: Any,
    b: Any,
    order: Any,
    count: Any,
    out: Any,
    ahead: Any,
    step: Any,
) -> None:
    long, int32 = ir.IntType(64), ir.IntType(32)
    floats, doubles = ir.VectorType(ir.FloatType(), width), ir.VectorType(ir.DoubleType(), width)
    zero, first_lane = ir.Constant(floats, None), ir.Constant(ir.VectorType(int32, width), None)
    fma = _fma(builder, floats)
    at = partial(_at, builder)
    sums = [cgutils.alloca_once_value(builder, zero) for _ in range(rows)]
    with cgutils.for_range(builder, count) as loop:
        column = builder.zext(builder.load(at(order, int32, loop.index)), long)
        gathered = at(b, ir.FloatType(), builder.mul(column, long(rows)))
        streamed = builder.load(at(a, floats, loop.index), align=4)
        _prefetch(builder, at(ahead, ir.IntType(8), builder.mul(loop.index, step)))
        for t, total in enumerate(sums):
            one = builder.insert_element(zero, builder.load(builder.gep(gathered, [long(t)])), long(0))
            spread = builder.shuffle_vector(one, zero, first_lane)
            builder.store(builder.call(fma, [spread, streamed, builder.load(total)]), total)
    for t, total in enumerate(sums):
        target = at(out, doubles, long(t))
        widened = builder.fpext(builder.load(total), doubles)
        builder.store(builder.fadd(builder.load(target, align=8), widened), target, align=8)


@intrinsic
def gathered_dot(_: Any, a: Any, b: Any, order: Any, vectors: Any, next_a: Any, next_order: Any) -> Any:
    """`sum over j < 8 * vectors of a[j] * b[order[j]]`, prefetching the next call's arrays.

    Lanes are filled by single loads, which most processors do faster than their gather instruction.
    """

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        long, floats, at = ir.IntType(64), ir.VectorType(ir.FloatType(), 8), partial(_at, builder)
        total = cgutils.alloca_once_value(builder, ir.Constant(floats, None))
        with cgutils.for_range(builder, args[3]) as loop:
            gathered = ir.Constant(floats, None)
            for ahead in args[4:]:
                _prefetch(builder, at(ahead, ir.IntType(8), builder.mul(loop.index, long(32))))
            for lane in range(0, 8, 2):  # loads are the bottleneck, so two indices come in one
                place = builder.add(builder.mul(loop.index, long(4)), long(lane // 2))
                both = builder.load(at(args[2], long, place), align=4)
                halves = [builder.and_(both, long(2**32 - 1)), builder.lshr(both, long(32))]
                for half, column in enumerate(halves if sys.byteorder == "little" else halves[::-1]):
                    value = builder.load(at(args[1], ir.FloatType(), column))
                    gathered = builder.insert_element(gathered, value, long(lane + half))
            streamed = builder.load(at(args[0], floats, loop.index), align=4)
            builder.store(
                builder.call(_fma(builder, floats), [gathered, streamed, builder.load(total)]), total
            )
        widened = builder.fpext(builder.load(total), ir.VectorType(ir.DoubleType(), 8))
        lanes = [builder.extract_element(widened, long(lane)) for lane in range(8)]
        while len(lanes) > 1:
            lanes = [builder.fadd(left, right) for left, right in zip(lanes[::2], lanes[1::2], strict=True)]
        return lanes[0]

    return numba.float64(*[numba.int64] * 6), codegen


def _at(builder: Any, base: Any, kind: Any, index: Any) -> Any:
    return builder.gep(builder.inttoptr(base, kind.as_pointer()), [index])


def _fma(builder: Any, floats: Any) -> Any:
    kind = ir.FunctionType(floats, [floats] * 3)
    return cgutils.get_or_insert_function(builder.module, kind, f"llvm.fmuladd.v{floats.count}f32")


def _prefetch(builder: Any, pointer: Any) -> None:
    int32 = ir.IntType(32)
    kind = ir.FunctionType(ir.VoidType(), [pointer.type, int32, int32, int32])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(function, [pointer, int32(0), int32(2), int32(1)])  # for reading, into L2, data
