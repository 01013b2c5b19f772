"""Element types and one reduction step, on bit patterns, in exact arithmetic."""

import math
from dataclasses import dataclass
from fractions import Fraction
from functools import cache


@dataclass(frozen=True)
class Integer:
    """A wrapping integer type."""

    name: str
    size: int
    signed: bool

    def value(self, bits: int) -> int:
        return int.from_bytes(bits.to_bytes(self.size, "big"), "big", signed=self.signed)

    def encode(self, value: float) -> int:
        return int(value) % (1 << 8 * self.size)


@dataclass(frozen=True)
class Float:
    """A binary floating-point type. Codes above `largest` are infinite or NaN."""

    name: str
    size: int
    fraction: int
    bias: int
    largest: int
    infinity: int | None
    nan: int

    @property
    def sign(self) -> int:
        return 1 << 8 * self.size - 1

    def value(self, bits: int) -> float:
        """Return the value, which a Python float always holds exactly."""
        code, sign = bits % self.sign, -1.0 if bits & self.sign else 1.0
        if code == self.infinity:
            return sign * math.inf
        if code > self.largest or bits == self.nan:
            return math.nan
        exponent, units = divmod(code, 1 << self.fraction)
        if exponent > 0:
            units += 1 << self.fraction
        return sign * math.ldexp(units, max(exponent, 1) - self.bias - self.fraction)

    def encode(self, value: Fraction | float) -> int:
        """Round to nearest even. The 8-bit types saturate."""
        has_negative_zero = self.nan != self.sign
        overflow = self.largest if self.size == 1 else self.largest + 1
        if isinstance(value, float) and not math.isfinite(value):
            if math.isnan(value) or not has_negative_zero:
                return self.nan
            code = overflow
        else:
            code = min(self._unbounded_code(abs(Fraction(value))), overflow)
        negative = value < 0 or (value == 0 and math.copysign(1, value) < 0)
        return code | self.sign if negative and (code or has_negative_zero) else code

    def _unbounded_code(self, magnitude: Fraction) -> int:
        if magnitude == 0:
            return 0
        power = magnitude.numerator.bit_length() - magnitude.denominator.bit_length()
        if magnitude < Fraction(2) ** power:
            power -= 1
        power = max(power, 1 - self.bias)
        units = round(magnitude / Fraction(2) ** (power - self.fraction))
        return ((power + self.bias - 1) << self.fraction) + units


Type = Integer | Float

INT8 = Integer("int8", 1, True)
UINT8 = Integer("uint8", 1, False)
INT32 = Integer("int32", 4, True)
F16 = Float("float16", 2, 10, 15, 0x7BFF, 0x7C00, 0x7FFF)
F32 = Float("float32", 4, 23, 127, 0x7F7FFFFF, 0x7F800000, 0x7FFFFFFF)
F64 = Float("float64", 8, 52, 1023, (0x7FF << 52) - 1, 0x7FF << 52, (1 << 63) - 1)
BF16 = Float("bfloat16", 2, 7, 127, 0x7F7F, 0x7F80, 0x7FFF)
E4M3 = Float("float8e4m3", 1, 3, 7, 0x7E, None, 0x7F)
E5M2 = Float("float8e5m2", 1, 2, 15, 0x7B, 0x7C, 0x7F)
E4M3FNUZ = Float("float8e4m3fnuz", 1, 3, 8, 0x7F, None, 0x80)
E5M2FNUZ = Float("float8e5m2fnuz", 1, 2, 16, 0x7F, None, 0x80)

FLOATS = [F16, F32, F64, BF16, E4M3, E5M2, E4M3FNUZ, E5M2FNUZ]
TYPES: list[Type] = [
    INT8,
    UINT8,
    INT32,
    Integer("uint32", 4, False),
    Integer("int64", 8, True),
    Integer("uint64", 8, False),
    *FLOATS,
]
OPS = ["Sum", "Prod", "Max", "Min", "Avg", "PreMulSum"]


def round_once(t: Float, a: float, b: float, c: float) -> int:
    """Return a*b + c with a single rounding."""
    if all(map(math.isfinite, (a, b, c))):
        exact = Fraction(a) * Fraction(b) + Fraction(c)
        if exact != 0:
            return t.encode(exact)
    # Only signs and kinds decide among the zeros, the infinities and NaN.
    a, b, c = (math.copysign(1, v) if v != 0 and math.isfinite(v) else v for v in (a, b, c))
    return t.encode(a * b + c)


@cache
def hop(t: Type, op: str, left: int, right: int) -> int:
    """Combine two elements. Avg and PreMulSum add."""
    pick = {"Max": max, "Min": min}.get(op)
    if isinstance(t, Integer):
        i, j = t.value(left), t.value(right)
        return t.encode(pick(i, j) if pick else i * j if op == "Prod" else i + j)
    x, y = t.value(left), t.value(right)
    if pick:
        numbers = [(v, math.copysign(1, v)) for v in (x, y) if not math.isnan(v)]
        return t.encode(pick(numbers)[0] if numbers else math.nan)
    return round_once(t, x, y, -0.0) if op == "Prod" else round_once(t, x, 1.0, y)


@cache
def scale_and_add(t: Type, scalar: int, own: int, received: int, fused: bool) -> int:
    """Return scalar*own + received. Only floats wider than 8 bits can fuse."""
    if fused and isinstance(t, Float) and t.size > 1:
        return round_once(t, t.value(scalar), t.value(own), t.value(received))
    return hop(t, "Sum", hop(t, "Prod", scalar, own), received)


def avg_scalar(t: Float, ranks: int) -> int:
    """Return 1/ranks, rounded to float64, to float32 unless t is wider, and to t."""
    scalar = F64.value(F64.encode(Fraction(1, ranks)))
    return t.encode(scalar if t == F64 else F32.value(F32.encode(scalar)))
