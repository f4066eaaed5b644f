import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from gramline.core.batches import rebatch


@given(
    st.lists(st.none() | st.text(max_size=30), min_size=1), st.integers(1, 9), st.integers(1, 99)
)
def test_cuts_depend_on_the_rows_alone(rows, arriving, size):
    table = pa.table({"text": pa.array(rows, pa.string())})
    whole, pieces = (
        [batch[0].to_pylist() for batch in rebatch(table.to_batches(most), size)]
        for most in (None, arriving)
    )
    assert pieces == whole
    assert [row for batch in whole for row in batch] == rows
