import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import TypeAdapter

from sim.spec import units
from sim.spec.expect import Bound
from sim.spec.names import choose, match
from sim.spec.units import parse, parse_count, parse_number


@pytest.mark.parametrize(
    ("kind", "text", "expected"),
    [
        ("size", "96 GiB", 96 * 2**30),
        ("size", "1.5TB", 1.5e12),
        ("size", "1e9 B", 1e9),
        ("size", "1 EB", 1e18),
        ("size", "8 Gb", 1e9),
        ("size", 4096, 4096),
        ("size", "1,5 GB", 1.5e9),
        ("size", "1,500,000 B", 1.5e6),
        ("size", "96\u00a0GiB", 96 * 2**30),
        ("bandwidth", "200 Gbps", 25e9),
        ("bandwidth", "200 Gb/s", 25e9),
        ("bandwidth", "200 Gbit / s", 25e9),
        ("bandwidth", "128 GB/s", 128e9),
        ("bandwidth", "46 TBps", 46e12),
        ("time", "15 us", 15e-6),
        ("time", "15 µs", 15e-6),
        ("time", "15 μs", 15e-6),
        ("time", "30 min", 1800),
        ("time", "2 Hours", 7200),
        ("time", "90 d", 7_776_000),
        ("time", "50 000 h", 180e6),
        ("time", 0, 0),
        ("flops", "667 TFLOPS", 667e12),
        ("flops", "1.3 pflop/s", 1.3e15),
        ("power", "500 W", 500),
        ("power", "12 KW", 12e3),
        ("energy", "5 MJ", 5e6),
        ("energy", "2 kWh", 7.2e6),
        ("power", "2 MW", 2e6),
        ("share", "5%", 0.05),
        ("share", "2,5 %", 0.025),
    ],
)
def test_quantities(kind, text, expected):
    assert parse(kind, text) == expected


@pytest.mark.parametrize(
    ("kind", "text", "said"),
    [
        ("bandwidth", "200 gb/s", "200 GB/s or 200 Gb/s"),
        ("bandwidth", "200 gbps", "200 GBps or 200 Gbps"),
        ("size", "4 mb", "4 MB or 4 Mb"),
        ("size", "4G", "4 GB or 4 GiB"),
        ("time", "5 m", "5 min or 5 ms"),
        ("power", "5 mw", "5 MW or 5 W"),
        ("size", "1,500 GB", "1500 or 1.500"),
        ("time", 30, "needs a unit"),
        ("share", 0.02, "needs a unit"),
        ("bandwidth", "128 GB", "128 GB/s"),
        ("size", True, "not a size"),
        ("size", math.nan, "not a size"),
        ("size", math.inf, "not a size"),
        ("size", "1e999 B", "out of range"),
        ("time", "1 h 30 min", "not a time"),
    ],
)
def test_refusals_offer_the_choices(kind, text, said):
    with pytest.raises(ValueError, match=said):
        parse(kind, text)


@pytest.mark.parametrize("text", [524288, "524_288", "524,288", "524 288", np.int64(524288)])
def test_counts(text):
    assert parse_count(text) == 524288


def test_large_counts_are_exact():
    assert parse_count("15e12") == parse_count(15e12) == 15 * 10**12
    assert parse_count("9007199254740993") == 2**53 + 1


@pytest.mark.parametrize("text", [True, 1.5, "16.000", "4k", None, "1e19", 10**5000, [1]], ids=type)
def test_what_is_not_a_count(text):
    with pytest.raises(ValueError, match=r"whole number|too large|fraction"):
        parse_count(text)


@given(
    st.sampled_from([units.Bytes, units.Seconds, units.Bandwidth, units.Flops, units.Percentage]),
    st.floats(1e-20, 1e20),
)
def test_a_dumped_quantity_reads_back_the_same(field, value):
    adapter = TypeAdapter(field)
    assert adapter.validate_python(adapter.dump_python(value, mode="json")) == value


@given(st.integers(0, 10**12), st.integers(0, 99))
def test_either_convention_gives_the_same_number(whole, cents):
    english = f"{whole:,}.{cents:02}"
    german = english.translate(str.maketrans(",.", ".,"))
    french = german.replace(".", " ")
    assert {parse_number(text) for text in (english, german, french)} == {
        float(f"{whole}.{cents:02}")
    }


def test_names_ignore_case_and_separators_but_not_digits():
    ops = ["all_reduce", "all_gather"]
    assert {match(name, ops) for name in ("AllReduce", "all-reduce", "ALL REDUCE")} == {
        "all_reduce"
    }
    assert match("Llama3_1-70B", ["llama-3.1-70b"]) == "llama-3.1-70b"
    assert match("llama-3-170b", ["llama-3.1-70b"]) is None
    with pytest.raises(ValueError, match='Did you mean "all_gather"'):
        choose("allgater", ops, "op")


def test_a_bound_on_energy_may_have_a_unit():
    assert Bound(min=5, max="1 kWh").interval("summary.energy_j") == (5, 3.6e6)
