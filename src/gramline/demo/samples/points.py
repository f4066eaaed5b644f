"""Generated rows, not measurements: three tilted Gaussian clusters in a plane."""

import numpy as np
import pyarrow as pa

WEIGHTS = np.array([0.5, 0.3, 0.2])
MEANS = np.array([[0.0, 0.0], [6.0, 1.0], [2.0, 7.0]])
COVARIANCES = np.array([[[1, 0.6], [0.6, 1]], [[0.5, -0.5], [-0.5, 2]], [[2.5, 0], [0, 0.4]]])


def rows(count: int, seed: int = 0) -> pa.Table:
    """`x` and `y`, with the cluster that each row was `planted` in."""
    random = np.random.default_rng(seed)
    planted = random.choice(len(WEIGHTS), count, p=WEIGHTS)
    noise = np.linalg.cholesky(COVARIANCES)[planted] @ random.standard_normal((count, 2, 1))
    x, y = (MEANS[planted] + noise[:, :, 0]).T
    return pa.table({"x": x, "y": y, "planted": np.array(["a", "b", "c"])[planted]})
