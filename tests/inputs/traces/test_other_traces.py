"""Traces that cannot be replayed are refused with what they are, and how to get one that can."""

import gzip

import pytest

from sim import ScenarioError
from sim.inputs.traces.chakra import message_type
from sim.inputs.traces.recording import read_trace

KINETO = b'{"schemaVersion": 1, "traceEvents": [{"ph": "X", "name": "aten::mm"}]}'
PYTORCH = b'{"schema": "1.1.0-chakra.0.0.4", "nodes": [{"id": 2, "ctrl_deps": 1}]}'


@pytest.mark.parametrize("by_folder", [True, False])
@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("host_1.pt.trace.json", KINETO, "Kineto.*chakra_trace_link.*chakra_converter"),
        ("host_1.pt.trace.json.gz", gzip.compress(KINETO, mtime=0), "Kineto"),
        ("w.0.et", KINETO, "Kineto"),
        ("et_0.json", PYTORCH, "PyTorch execution trace.*chakra_converter"),
        ("w.0.et", b'{"a": 1}', "JSON.*protobuf"),
        ("run.nsys-rep", b"\0", "Nsight Systems"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_profilers_output_is_named(tmp_path, name, content, message, by_folder):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ScenarioError, match=message):
        read_trace(tmp_path if by_folder else tmp_path / name)


@pytest.mark.parametrize(("kind", "key"), [(5, "comm_dst"), (6, "comm_src")])
def test_a_send_without_a_peer_blames_the_converter(tmp_path, kind, key):
    node = message_type("Node")(id=1, name=b"ncclDevKernel_SendRecv", type=kind)
    node.attr.add(name=b"comm_size", int64_value=8)
    body = node.SerializeToString()
    (tmp_path / "w.0.et").write_bytes(bytes([0, len(body)]) + body)
    with pytest.raises(ScenarioError, match=f"no `{key}`.*PyTorch converter writes no peer"):
        read_trace(tmp_path)
