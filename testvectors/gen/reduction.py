"""The result of a reduction, for one element and for a whole call."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from fractions import Fraction
from itertools import combinations, product

from arithmetic import Float, Integer, Type, avg_scalar, hop, scale_and_add
from buffers import Json, Run, buffer_json, hex_of
from order import Order, Route, Span, spans

# One element of each rank.
Column = tuple[int, ...]

# Above this, trying every order takes too long, and a case keeps its settings.
MAX_RANKS_SEARCHED = 5


@dataclass(frozen=True)
class Reduction:
    """A call without its data. count is the length of one input."""

    collective: str
    type: Type
    op: str
    ranks: int
    count: int
    order: Order = Order()
    root: int = 0
    scalars: tuple[int, ...] = ()

    def spans(self) -> list[Span]:
        return spans(self.order, self.collective, self.type.size, self.ranks, self.root, self.count)

    def factors(self) -> tuple[int, ...]:
        """Return what each rank multiplies its input by, if anything."""
        if self.op == "Avg" and isinstance(self.type, Float):
            return (avg_scalar(self.type, self.ranks),) * self.ranks
        return self.scalars

    def scaled(self, column: Column) -> list[int]:
        return [hop(self.type, "Prod", s, x) for s, x in zip(self.factors(), column)] or list(column)

    def result(self, route: Route, column: Column) -> int:
        """Deliver the route's messages one by one."""
        t, factors, held = self.type, self.factors(), self.scaled(column)
        has_received: set[int] = set()
        for sender, rank in route:
            if factors and rank not in has_received:
                held[rank] = scale_and_add(t, factors[rank], column[rank], held[sender], self.order.fused)
            else:
                held[rank] = hop(t, self.op, held[rank], held[sender])
            has_received.add(rank)
        total = held[route[-1][1] if route else 0]
        if self.op == "Avg" and isinstance(t, Integer):
            return t.encode(int(Fraction(t.value(total), self.ranks)))
        return total

    def any_order(self, column: Column) -> bool:
        """Tell whether all groupings agree, with each multiply fused or not."""
        if isinstance(self.type, Integer) or self.op in ("Max", "Min"):
            return True
        if self.ranks > MAX_RANKS_SEARCHED:
            return False
        t, factors, everyone = self.type, self.factors(), range(self.ranks)
        partials = {frozenset([rank]): {bits} for rank, bits in enumerate(self.scaled(column))}
        for size in range(2, self.ranks + 1):
            for group in map(frozenset, combinations(everyone, size)):
                found: set[int] = set()
                for part in [part for part in partials if part < group]:
                    for a, b in product(partials[part], partials[group - part]):
                        found.add(hop(t, self.op, a, b))
                        if factors and len(part) == 1:
                            found.add(scale_and_add(t, factors[min(part)], column[min(part)], b, True))
                partials[group] = found
        return len(partials[frozenset(everyone)]) == 1

    def output(self, rank: int, columns: Sequence[Column], bias: Sequence[Column]) -> list[Run]:
        """Return what rank receives, where element i of the inputs is columns[i % len(columns)]."""
        if self.collective == "Reduce" and rank != self.root:
            return []
        runs: list[Run] = []
        for start, length, route in self.spans():
            if self.collective == "ReduceScatter" and start * self.ranks // self.count != rank:
                continue
            phases = [(start + i) % len(columns) for i in range(min(length, len(columns)))]
            pattern = [self.result(route, columns[phase]) for phase in phases]
            if bias:
                pattern = [hop(self.type, self.op, bits, bias[phase][rank]) for bits, phase in zip(pattern, phases)]
            runs.append(Run(length, pattern))
        return runs

    def case(self, name: str, columns: Sequence[Column], bias: Sequence[Column] = ()) -> Json:
        """Return the JSON of this call on inputs that cycle through columns. bias cycles in step."""
        t, ranks = self.type, range(self.ranks)

        def by_rank(cycle: Sequence[Column]) -> list[list[Json]]:
            return [buffer_json(t, [Run(self.count, [c[rank] for c in cycle[: self.count]])]) for rank in ranks]

        case: Json = {"name": name, "collective": self.collective, "type": t.name, "op": self.op, "ranks": self.ranks}
        if self.collective == "Reduce":
            case["root"] = self.root
        if all(map(self.any_order, columns)):
            case["any_order"] = True
        else:
            case["order"] = asdict(self.order)
        if self.scalars:
            case["scalars"] = [hex_of(t, scalar) for scalar in self.scalars]
        if bias:
            case["bias"] = by_rank(bias)
        case["inputs"] = by_rank(columns)
        case["outputs"] = [buffer_json(t, self.output(rank, columns, bias)) for rank in ranks]
        return case
