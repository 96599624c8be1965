"""Writes the Chakra traces of `trace-data-parallel`: a made-up step on four ranks.

Each of 8 layers takes 2 ms forwards and 4 ms backwards, and then all-reduces 256 MiB of gradients.
The optimiser waits for all of them, and takes 3 ms.

python scenarios/traces/write_data_parallel.py [FOLDER]
"""

import sys
from pathlib import Path

from sim.inputs.traces.chakra import message_type

RANKS, LAYERS = 4, 8
COMPUTE, COLLECTIVE, ALL_REDUCE = 4, 7, 0


def step() -> list:
    nodes = []

    def add(name: str, after: list[int], **fields) -> int:
        node = message_type("Node")(id=len(nodes), name=name.encode(), data_deps=after, **fields)
        nodes.append(node)
        return node.id

    last, sums = [], []
    for layer in range(LAYERS):
        last = [add(f"forward {layer}", last, type=COMPUTE, duration_micros=2000)]
    for layer in reversed(range(LAYERS)):
        last = [add(f"backward {layer}", last, type=COMPUTE, duration_micros=4000)]
        values = {b"comm_type": ALL_REDUCE, b"comm_size": 256 << 20}
        attributes = [{"name": name, "int64_value": value} for name, value in values.items()]
        sums.append(add(f"gradients {layer}", last, type=COLLECTIVE, attr=attributes))
    add("optimiser", sums, type=COMPUTE, duration_micros=3000)
    return nodes


def main(folder: Path) -> None:
    bodies = [x.SerializeToString() for x in (message_type("Metadata")(version=b"0.0.4"), *step())]
    assert all(len(body) < 128 for body in bodies)  # so that each length is a varint of one byte
    folder.mkdir(exist_ok=True)
    for rank in range(RANKS):
        (folder / f"step.{rank}.et").write_bytes(b"".join(bytes([len(x)]) + x for x in bodies))


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).with_name("data-parallel"))
