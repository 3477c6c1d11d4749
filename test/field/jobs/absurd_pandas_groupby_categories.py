# /// script
# requires-python = "==3.11.*"
# dependencies = ["pandas==2.2.3", "numpy==1.26.4"]
# ///
"""https://github.com/pandas-dev/pandas/issues/32918

Cause: grouping by categorical columns builds the product of all their categories.
Verdict: oversized, at the aggregation. The cure is `observed=True`, as with --fixed.
"""

import sys
import warnings

import numpy as np
import pandas as pd

warnings.simplefilter("ignore", FutureWarning)
rng = np.random.default_rng(0)
clicks = pd.DataFrame(
    {
        name: pd.Categorical(rng.integers(size, size=200_000))
        for name, size in [("user", 30_000), ("item", 9_000), ("shop", 700)]
    }
)
clicks["spent"] = rng.random(len(clicks))
options = {"observed": True} if "--fixed" in sys.argv else {}
totals = clicks.groupby(["user", "item", "shop"], **options)["spent"].sum()  # BLAME
print(len(totals), "groups")
