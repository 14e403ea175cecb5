"""Generated tables with a column of every kind."""

import numpy as np
import pandas as pd

GRADES = ["low", "fair", "good", "top"]


def mixed_table(n, seed=0, missing=0.15, complete=("size",)):
    """Return rows from three groups. While `size` is complete, no two rows are undefined or at distance zero."""
    random = np.random.default_rng(seed)
    group = np.arange(n) % 3
    table = pd.DataFrame(
        {
            "size": np.exp(random.normal(group, 0.2)),
            "count": pd.array(3 * group + random.integers(0, 3, n), "Int64"),
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(100 * group + random.integers(0, 60, n), "D"),
            "flag": pd.array(random.random(n) < 0.1 + 0.4 * group, "boolean"),
            "grade": pd.Categorical.from_codes(group + (random.random(n) < 0.2), GRADES, ordered=True),
            "colour": pd.Categorical.from_codes(group, ["blue", "green", "red"]),
            "town": np.array(["Ayr", "Bath", "Cork", "Derry"])[group + (random.random(n) < 0.2)],
        }
    )
    for name in table.columns.drop(list(complete)):
        table[name] = table[name].mask(random.random(n) < missing)
    return table


def gappy_numbers(n, seed=0):
    """Return rows from three groups, with NaN in every column but the first."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(n, 4)) + 5 * (np.arange(n) % 3)[:, None]
    X[:, 1:][random.random((n, 3)) < 0.2] = np.nan
    return X
