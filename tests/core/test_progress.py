"""Progress lines."""

from gramline.core import progress


def test_a_count_agrees_with_its_noun(monkeypatch, capsys):
    monkeypatch.setattr(progress, "SECONDS_BETWEEN_LINES", 0)
    for files in (1, 2000):
        list(progress.track([files], "Copying", int, "file"))
    first, second = capsys.readouterr().err.splitlines()
    assert first.startswith("Copying: 1 file (")
    assert second.startswith("Copying: 2,000 files (")
