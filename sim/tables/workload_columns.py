"""The tables and columns that only some workloads fill: table to column to dtype."""


def _typed(dtype: str, names: str) -> dict[str, str]:
    return dict.fromkeys(names.split(), dtype)


COLUMNS: dict[str, dict[str, str]] = {
    "jobs": {"layout": "object"}
    | _typed("float64", "step_time_low_s step_time_high_s")
    | _typed("float64", "ttft_s ttft_p90_s ttft_p99_s tpot_s tpot_p90_s tpot_p99_s")
    | _typed("float64", "latency_s latency_p90_s latency_p99_s requests_per_s mean_batch")
    | _typed("float64", "iteration_s cache_tokens peak_cache_share preemptions"),
    "requests": {"job": "object"}
    | _typed("int64", "request replica prompt_tokens output_tokens preemptions")
    | _typed("float64", "arrival_s start_s first_token_s end_s wait_s ttft_s tpot_s latency_s"),
}
