"""Where an export's files lie. It imports no writer, so that `status` can ask too."""

from pathlib import Path

from gramline.workspace.config import ExportSettings, locate


def manifest_location(folder: Path, place: str) -> str:
    """Beside an export, since loaders take every file inside it for data."""
    location = locate(folder, place).rstrip("/")
    # The project's folder and the top of an object store's bucket have no place beside them.
    is_top = location == str(folder) or "/" not in location.rpartition("://")[2]
    return f"{location}/_manifest.json" if is_top else f"{location}.manifest.json"


def is_in_place(folder: Path, export: ExportSettings, location: str) -> bool:
    """Whether a file is where an export now writes, perhaps in a `key=value` folder."""
    places = {locate(folder, place).rstrip("/") for place in (export.to, export.dropped) if place}
    parent = location.rpartition("/")[0]
    while parent not in places and "=" in parent.rpartition("/")[2]:
        parent = parent.rpartition("/")[0]
    return location in places or parent in places
