import pyarrow as pa
import pytest

from gramline.models.text.patterns import has


@pytest.mark.parametrize("name", [r"\pL", r"\pN", r"\pM", r"\p{Lu}", r"\p{Ll}", r"\p{Lo}"])
@pytest.mark.parametrize("form", ["[{}]", "^[^{}']$"])
def test_ascii_matches_alike_alone_and_among_other_text(name, form):
    characters, pattern = list(map(chr, range(128))), form.format(name)
    among = has(pa.array([*characters, "é"]), pattern)[:-1]
    assert has(pa.array(characters), pattern).tolist() == among.tolist()
