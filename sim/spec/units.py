"""Quantities as people write them, and the field types that read them.

Every field holds a plain number in seconds, bytes, bytes per second, FLOP/s or watts, and is
dumped as text that reads back to the same number.
"""

import math
import re
from decimal import Decimal
from functools import partial
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, PlainSerializer

_DECIMAL = {"": 1, "k": 10**3, "M": 10**6, "G": 10**9, "T": 10**12, "P": 10**15, "E": 10**18}
_PREFIXES = _DECIMAL | {"K": 10**3} | {f"{p}i": 1024 ** (i + 1) for i, p in enumerate("KMGTPE")}
_SIZES = {p + "B": Decimal(n) for p, n in _PREFIXES.items()} | {
    p + "b": Decimal(n) / 8 for p, n in _PREFIXES.items()
}
_TIMES = {"ns": "1e-9", "us": "1e-6", "µs": "1e-6", "ms": "1e-3", "s": 1, "min": 60, "h": 3600}

UNITS: dict[str, dict[str, Decimal]] = {
    "size": _SIZES,
    "bandwidth": {u + per: n for u, n in _SIZES.items() for per in ("/s", "ps")},
    "time": {u: Decimal(str(n)) for u, n in (_TIMES | {"d": 86400}).items()},
    "flops": {p + u: Decimal(n) for p, n in _DECIMAL.items() for u in ("FLOPS", "FLOP/s")},
    "power": {p + "W": Decimal(n) for p, n in _DECIMAL.items()},
    "share": {"%": Decimal("0.01")},
}
_EXAMPLES = {
    "size": "96 GiB or 1.5 TB",
    "bandwidth": "128 GB/s or 200 Gbps",
    "time": "15 us, 30 min or 90 d",
    "flops": "667 TFLOPS",
    "power": "500 W or 12 kW",
    "share": "5%",
}
_QUANTITY = re.compile(r"\s*([-+]?(?:\d[\d_]*\.?\d*|\.\d+)(?:[eE][-+]?\d{1,3})?)\s*(.*?)\s*")


def parse(kind: str, value: object) -> float:
    """Read a quantity of one of the kinds in `UNITS`."""
    match = None if isinstance(value, bool) else _QUANTITY.fullmatch(str(value))
    if match:
        number, unit = Decimal(match[1]), match[2]
        if unit in UNITS[kind]:
            return float(number * UNITS[kind][unit])
        if not unit and (number == 0 or kind == "size"):
            return float(number)
    raise ValueError(f"{value!r} is not a {kind}: write it like {_EXAMPLES[kind]}")


def parse_number(value: object) -> float:
    """Read a plain number, which may be quoted."""
    match = None if isinstance(value, bool) else _QUANTITY.fullmatch(str(value))
    if not match or match[2] or not math.isfinite(float(match[1])):
        raise ValueError(f"{value!r} is not a number")
    return float(match[1])


def parse_count(value: object) -> int:
    """Read a whole number: 524288, 524_288 or 15e12."""
    if isinstance(value, int) and not isinstance(value, bool):
        return value
    number = parse_number(value)
    if not number.is_integer():
        raise ValueError(f"{value!r} is not a whole number")
    return int(number)


def _factor(value: object) -> float:
    return parse("share", value) if str(value).endswith("%") else parse_number(value)


def _reads(kind: str) -> Any:
    return BeforeValidator(partial(parse, kind), json_schema_input_type=str | float)


def _writes(unit: str, scale: int = 1) -> Any:
    return PlainSerializer(lambda value: f"{Decimal(repr(value)) * scale} {unit}", return_type=str)


Index = Annotated[int, Field(ge=0), BeforeValidator(parse_count)]
Count = Annotated[int, Field(ge=1), BeforeValidator(parse_count)]
Number = Annotated[float, Field(ge=0), BeforeValidator(parse_number)]
Factor = Annotated[float, Field(ge=0, le=1), BeforeValidator(_factor)]
"""From 0 to 1, written `0.5` or `50%`."""
Share = Annotated[float, Field(ge=0), _reads("share"), _writes("%", 100)]
Bytes = Annotated[float, Field(ge=0), _reads("size")]
Seconds = Annotated[float, Field(ge=0), _reads("time"), _writes("s")]
Bandwidth = Annotated[float, Field(gt=0), _reads("bandwidth"), _writes("B/s")]
Flops = Annotated[float, Field(gt=0), _reads("flops"), _writes("FLOPS")]
Watts = Annotated[float, Field(ge=0), _reads("power"), _writes("W")]
