import numpy as np
import pytest


@pytest.fixture(scope="session")
def lines(english):
    """Shuffled English, already tokenised."""
    every = [" ".join(text.lower().split()) for text in english["text"].to_pylist()]
    every = [line for line in every if line.isascii() and "<" not in line]
    return np.random.default_rng(0).permutation(every)[:3300].tolist()
