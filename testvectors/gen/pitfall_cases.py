"""Small calls whose results surprise users, or that released libraries have got wrong."""

import math
from collections.abc import Iterator, Sequence
from itertools import product

from arithmetic import BF16, E4M3, E5M2, F16, F32, INT8, INT32, UINT8, Type
from buffers import Json
from order import Order
from reduction import Reduction


def all_reduce(
    name: str, t: Type, op: str, inputs: Sequence[float], count: int = 1, order: Order = Order(), scalar: float = 1
) -> Json:
    """Return an AllReduce in which each rank's buffer is filled with one value."""
    scalars = (t.encode(scalar),) * len(inputs) if op == "PreMulSum" else ()
    call = Reduction("AllReduce", t, op, len(inputs), count, order, scalars=scalars)
    return call.case(f"pitfall/{name}", [tuple(t.encode(v) for v in inputs)])


def pitfalls() -> Iterator[Json]:
    large_and_ones = [256, 1, 1, 1]
    yield all_reduce("each-hop-rounds/large-last", BF16, "Sum", large_and_ones)
    yield all_reduce("each-hop-rounds/large-second", BF16, "Sum", [1, 1, 256, 1])
    yield all_reduce("each-hop-rounds/pairs", BF16, "Sum", large_and_ones, order=Order(tree=True, ranks_per_node=2))
    yield all_reduce("each-hop-rounds/every-chunk", BF16, "Sum", large_and_ones, count=32)

    yield all_reduce("saturation/e4m3", E4M3, "Sum", [448, 32], count=67)
    yield all_reduce("saturation/e5m2", E5M2, "Sum", [57344, 8192], count=67)
    yield all_reduce("saturation/e5m2-max", E5M2, "Max", [math.inf, 1])

    yield all_reduce("scale-first/avg", F16, "Avg", [40000, 40000])
    yield all_reduce("scale-first/sum", F16, "Sum", [40000, 40000])
    yield all_reduce("scale-first/inexact-third", F16, "Avg", [7, 7, 7])
    yield all_reduce("scale-first/premulsum", BF16, "PreMulSum", [2, 6], scalar=0.25)

    for op in ("Min", "Max"):
        for rank in range(3):
            inputs = [2.0, 5.0]
            inputs.insert(rank, math.nan)
            yield all_reduce(f"nan/{op}/rank-{rank}", F32, op, inputs)
        yield all_reduce(f"nan/{op}/all", F32, op, [math.nan] * 3)

    for algorithm, count in product(("ring", "tree"), (1, 3, 3000)):
        order = Order(tree=algorithm == "tree")
        yield all_reduce(f"cancellation/{algorithm}/{count}", F32, "Sum", [2**24, 1, -(2**24)], count, order)

    yield all_reduce("tail/one-rank", BF16, "Avg", [3], count=8193)
    yield all_reduce("tail/four-ranks", F32, "Sum", [1] * 4, count=33)

    yield all_reduce("integer-avg/int8", INT8, "Avg", [100, 100])
    yield all_reduce("integer-avg/uint8", UINT8, "Avg", [200, 200])
    yield all_reduce("integer-avg/int32", INT32, "Avg", [-3, -4])

    probe = 1 + 2**-12
    for rounding in ("fused", "split"):
        order = Order(fused=rounding == "fused")
        yield all_reduce(f"multiply-add/{rounding}", F32, "PreMulSum", [probe, -probe], order=order, scalar=probe)
