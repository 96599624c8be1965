"""The bus bandwidth convention of nccl-tests."""


def bus_factor(op: str, ranks: int) -> float:
    """Bus bandwidth over algorithm bandwidth (size over time), as nccl-tests defines them."""
    if op in ("broadcast", "send_recv", "send"):
        return 1.0
    return (2 if op == "all_reduce" else 1) * (ranks - 1) / ranks
