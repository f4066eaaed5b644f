import pytest

import gramline
from gramline.demo.samples import bitext


@pytest.fixture(scope="package")
def generated():
    return bitext.rows(1500, 3)


@pytest.fixture(scope="package")
def aligner(generated):
    return gramline.train("aligner", generated)
