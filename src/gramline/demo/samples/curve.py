"""Generated rows, not measurements: a cubic with Gaussian noise."""

import numpy as np
import pyarrow as pa

COEFFICIENTS = (1.0, -2.0, 0.5, 0.25)  # By rising power.
NOISE = 0.8


def rows(count: int, seed: int = 0) -> pa.Table:
    """`x` and `target`."""
    random = np.random.default_rng(seed)
    x = random.uniform(-4, 3, count)
    target = np.polyval(COEFFICIENTS[::-1], x) + random.normal(0, NOISE, count)
    return pa.table({"x": x, "target": target})
