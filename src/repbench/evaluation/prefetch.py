"""The processor's hint to load memory ahead of its use, for Numba, which has no function for it."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core.cgutils import get_or_insert_function, int32_t, voidptr_t
from numba.extending import intrinsic

FOR_READING, INTO_ALL_CACHES, AS_DATA = 0, 3, 1


@intrinsic
def prefetch(typing_context: Any, array: Any, byte: Any) -> Any:
    """A hint never faults, and changes no result."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        start = builder.bitcast(context.make_array(array)(context, builder, arguments[0]).data, voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [voidptr_t, int32_t, int32_t, int32_t])
        options = map(int32_t, (FOR_READING, INTO_ALL_CACHES, AS_DATA))
        hint = get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(hint, [builder.gep(start, [arguments[1]]), *options])

    return types.void(array, types.intp), generate
