"""The tables and columns that campaigns fill: table to column to dtype."""

COLUMNS: dict[str, dict[str, str]] = {
    "jobs": {
        "goodput": "float64",
        "interruptions": "float64",
        "preemptions": "float64",
        "bounded_slowdown": "float64",
        "steps_done": "float64",
        "repair_wait_s": "float64",
        "checkpoint_interval_s": "float64",
        "checkpoint_save_s": "float64",
        "domains": "float64",
        "end_date": "datetime64[s]",
        "corrupted": "bool",
    },
    "checkpoints": {
        "job": "object",
        "level": "int64",
        "survives": "object",
        "interval_s": "float64",
        "save_s": "float64",
        "restart_s": "float64",
        "saves": "int64",
        "resumes": "int64",
    },
    "steps": {"steps": "float64", "chips": "float64", "useful_s": "float64"},
    "events": {"cause": "object", "chips": "float64"},
    "occupancy": {
        "time_s": "float64",
        "busy_chips": "int64",
        "idle_chips": "int64",
        "down_chips": "int64",
        "running_jobs": "int64",
        "queued_jobs": "int64",
        "fragmentation": "float64",
    },
}
