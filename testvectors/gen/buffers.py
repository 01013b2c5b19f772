"""Buffers as runs of a repeating pattern, and their JSON."""

from typing import NamedTuple

from arithmetic import Type

Json = dict[str, object]


class Run(NamedTuple):
    """length elements that cycle through pattern."""

    length: int
    pattern: list[int]


def hex_of(t: Type, bits: int) -> str:
    return f"{bits:0{2 * t.size}x}"


def buffer_json(t: Type, runs: list[Run]) -> list[Json]:
    """Drop empty runs, and join neighbours that repeat nothing."""
    joined: list[Run] = []
    for run in runs:
        if joined and all(r.length == len(r.pattern) for r in (joined[-1], run)):
            joined[-1] = Run(joined[-1].length + run.length, joined[-1].pattern + run.pattern)
        elif run.length:
            joined.append(run)
    return [{"count": run.length, "pattern": " ".join(hex_of(t, bits) for bits in run.pattern)} for run in joined]
