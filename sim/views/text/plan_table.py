"""The few columns of a plan that fit a terminal."""

import pandas as pd

from sim.views import formats as f
from sim.views.standings import label_text

_SIZE = {"chips": "chips", "spares": "spares"}
_LAYOUT = {key: key for key in ("tp", "pp", "dp", "cp", "ep", "zero")} | {
    "virtual_stages": "virtual",
    "micro_batch": "micro",
    **{key: key for key in ("recompute", "order", "schedule", "expert_tp", "shard")},
    "global_batch": "batch",
}
_STEP = {"step_time_s": "step", "mfu": "MFU", "memory_bytes": "memory"}
_SPEED = {"tokens_per_s": "tokens/s", "cost_per_million_tokens_usd": "per M tokens"}
_WHOLE = {
    "goodput": "goodput",
    "end_s": "ends after",
    "end_date": "on",
    "cluster_power_w": "power",
    "cluster_cost_usd": "cost",
    "cost_per_million_tokens_usd": "per M tokens",
}


def plan_table(table: pd.DataFrame, sized: bool) -> str:
    """The rows, then the notes. `sized` says that the number of chips was searched."""
    notes = [f.wrap("", note) for note in table.attrs["notes"]]
    if table.empty:
        return "\n".join(notes)
    headers = _SIZE | _LAYOUT | _STEP | _WHOLE if sized else _LAYOUT | _STEP | _SPEED
    if not sized and table["goodput"].notna().any():
        headers |= {"goodput": "goodput"}
    if sized and (table["end_s"] == table["step_time_s"]).all():  # the job has no length
        headers = _SIZE | _LAYOUT | _STEP | _SPEED | {"cluster_power_w": "power"}
    varied = [str(column) for column in table.columns[: list(table).index("tp")]]
    idle = {"cp": 1, "ep": 1, "virtual_stages": 1, "spares": 0}
    shown = [
        x
        for x in headers
        if x in table and (table[x].notna() & (table[x] != idle.get(x, ""))).any()
    ]
    records = [
        {key: ",".join(x) if isinstance(x, tuple) else x for key, x in row.items()}
        for row in table.to_dict("records")
    ]
    rows = [
        [*(label_text(row[x]) for x in varied), *(f.cell(x, row[x]) for x in shown)]
        for row in records
    ]
    text = f.text_table(
        rows, varied + [headers[x] for x in shown], "<" * len(varied) + ">" * len(shown)
    )
    return "\n".join([text, "", *notes])
