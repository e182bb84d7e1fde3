"""Blocks of float32 values that a numba kernel keeps in SIMD registers.

numba vectorises only innermost loops, so it would write a running sum of rows back to memory after each row. The
Python body of each function defines its result, and compiled code uses LLVM's portable vector operations instead.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, models, register_model, type_callable

BLOCK_SIZE = 32

_ALIGNMENT = 4  # that of one float32
_LLVM_BLOCK = ir.VectorType(ir.FloatType(), BLOCK_SIZE)


def load_block(array: np.ndarray, start: int) -> np.ndarray:
    """Return `BLOCK_SIZE` elements of the contiguous 1-D float32 `array`, from `start`. Bounds are not checked."""
    return array[start : start + BLOCK_SIZE].copy()


def store_block(array: np.ndarray, start: int, block: np.ndarray) -> None:
    """Write `block` to the elements that `load_block` reads."""
    array[start : start + BLOCK_SIZE] = block


def multiply_add(factor: np.float32, block: np.ndarray, addend: np.ndarray) -> np.ndarray:
    """Return `factor · block + addend`."""
    return factor * block + addend


class _BlockType(types.Type):
    """The numba type of a block."""


_BLOCK = _BlockType("float32_block")
_FLAT_ARRAY = types.Array(types.float32, 1, "C")

register_model(_BlockType)(lambda manager, block_type: models.PrimitiveModel(manager, block_type, _LLVM_BLOCK))
type_callable(load_block)(lambda context: lambda array, start: _BLOCK)
type_callable(store_block)(lambda context: lambda array, start, block: types.none)
type_callable(multiply_add)(lambda context: lambda factor, block, addend: _BLOCK)


def _get_block_pointer(context: Any, builder: ir.IRBuilder, array: ir.Value, start: ir.Value) -> ir.Value:
    data = context.make_array(_FLAT_ARRAY)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [start]), _LLVM_BLOCK.as_pointer())


@lower_builtin(load_block, _FLAT_ARRAY, types.uint64)
def _lower_load(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Sequence[ir.Value]) -> ir.Value:
    return builder.load(_get_block_pointer(context, builder, *arguments), align=_ALIGNMENT)


@lower_builtin(store_block, _FLAT_ARRAY, types.uint64, _BLOCK)
def _lower_store(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Sequence[ir.Value]) -> ir.Value:
    array, start, block = arguments
    builder.store(block, _get_block_pointer(context, builder, array, start), align=_ALIGNMENT)
    return context.get_dummy_value()


@lower_builtin(multiply_add, types.float32, _BLOCK, _BLOCK)
def _lower_multiply_add(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Sequence[ir.Value]) -> ir.Value:
    factor, block, addend = arguments
    first_lane = builder.insert_element(_LLVM_BLOCK(None), factor, ir.IntType(32)(0))
    factors = builder.shuffle_vector(first_lane, first_lane, ir.VectorType(ir.IntType(32), BLOCK_SIZE)(None))
    return builder.fadd(builder.fmul(factors, block, flags=["contract"]), addend, flags=["contract"])
