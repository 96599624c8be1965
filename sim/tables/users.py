"""The `users` table: what each user's jobs held, waited and cost."""

import pandas as pd

from sim.tables.columns import TableData


def users(jobs: pd.DataFrame, breakdown: pd.DataFrame) -> TableData:
    """The heaviest user first. Jobs with no `user` share one row."""
    held = jobs["name"].map(breakdown.groupby("job")["chip_s"].sum()).astype(float)
    codes, names = jobs["user"].factorize(use_na_sentinel=False)
    by_user = jobs.assign(chip_s=held).groupby(codes)
    table = pd.DataFrame(
        {
            "user": pd.Series([None if pd.isna(name) else name for name in names], dtype=object),
            "jobs": by_user.size(),
            "chip_s": by_user["chip_s"].sum(),
            "wait_p95_s": by_user["wait_s"].quantile(0.95),
            "cost_usd": by_user["cost_usd"].sum(min_count=1),
        }
    ).sort_values("chip_s", ascending=False, kind="stable")
    return {str(column): values.tolist() for column, values in table.items()}
