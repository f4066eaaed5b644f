import pytest

import gramline
from gramline.demo.samples import bitext


@pytest.fixture(scope="package")
def generated():
    return bitext.rows(2000, 5).drop_columns("links")


@pytest.fixture(scope="package")
def translator(generated):
    return gramline.train("translator", generated, tuning_rounds=2)
