"""`ultrasim collective`."""

import json
from typing import Annotated, Any

import typer

from sim.cli.options import SetOption, overrides
from sim.cli.terminal import say
from sim.views import formats as f

_HEADER = ("size(B)", "time(us)", "algbw(GB/s)", "busbw(GB/s)", "algorithm", "bound by", "levels")


def command(
    op: Annotated[
        str,
        typer.Argument(
            metavar="OP",
            help="all_reduce, reduce_scatter, all_gather, all_to_all, broadcast or send_recv.",
        ),
    ],
    system: Annotated[str, typer.Option(metavar="NAME", help="A catalog name or a file.")],
    chips: Annotated[
        str | None, typer.Option(metavar="N", help="By default, as many as the system has.")
    ] = None,
    ranks_per_chip: Annotated[
        int | None, typer.Option(metavar="N", help="By default 1; Neuron runs 4 on a Trainium2.")
    ] = None,
    algorithm: Annotated[
        str, typer.Option(help="A name, or in YAML a list or a mapping with one for each level.")
    ] = "auto",
    min_size: Annotated[str, typer.Option("--min-size", "-b", metavar="SIZE")] = "1 KiB",
    max_size: Annotated[str, typer.Option("--max-size", "-e", metavar="SIZE")] = "4 GiB",
    factor: Annotated[
        float, typer.Option("--factor", "-f", help="Each size is so many times the one before.")
    ] = 2.0,
    size: Annotated[
        list[str] | None,
        typer.Option("--size", metavar="SIZE", help="In place of a range. May be repeated."),
    ] = None,
    settings: SetOption = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the rows as JSON.")] = False,
) -> None:
    """Time one collective over a range of sizes, as nccom-test does."""
    from sim.inputs.files.documents import parse_document
    from sim.inputs.files.tree import Place
    from sim.studies.collective_sizes import collective, size_range
    from sim.tables.storage import plain_data

    changes = overrides(settings)
    changes.update({} if chips is None else {"cluster.chips": chips})
    table = collective(
        op,
        system,
        sizes=size or size_range(min_size, max_size, factor),
        algorithm=parse_document(algorithm, Place("--algorithm")),
        ranks_per_chip=ranks_per_chip,
        overrides=changes,
    )
    rows: list[Any] = plain_data(table.to_dict("records"))
    if as_json:
        say(json.dumps(rows, indent=2))
        return
    say(f"{rows[0]['op']} on {f.counted(rows[0]['ranks'], 'rank')} of {system}")
    header = _HEADER if any(row["levels"] for row in rows) else _HEADER[:-1]
    say(f.text_table(map(_cells, rows), header, ">>>>", indent="  "))
    say(f"Avg bus bandwidth: {_giga(table['bus_bandwidth_bytes_per_s'].mean())} GB/s")


def _cells(row: dict[str, Any]) -> tuple[str, ...]:
    return (
        f"{row['size_bytes']:.0f}",
        f"{row['time_s'] * 1e6:.2f}",
        _giga(row["algorithm_bandwidth_bytes_per_s"]),
        _giga(row["bus_bandwidth_bytes_per_s"]),
        row["algorithm"],
        row["binding_link"] or f.MISSING,
        row["levels"],
    )


def _giga(rate: float | None) -> str:
    return f.MISSING if rate is None or f.is_missing(rate) else f"{rate / 1e9:.2f}"
