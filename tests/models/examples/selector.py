import atexit

from gramline.core.files import Scratch
from gramline.demo.samples.english import documentation


def example():
    rows, scratch = documentation(), Scratch()
    atexit.register(lambda: scratch.close())  # Keeps the file for as long as the tests run.
    path = scratch.path(".txt")
    path.write_text("\n".join(rows["text"][-1500:].to_pylist()), "utf-8")
    return rows[:400], {"general": str(path)}
