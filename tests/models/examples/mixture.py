import gramline
from gramline.demo.samples.english import documentation


def example():
    rows = documentation()
    parts = {"reference": rows[:400], "library": rows[-400:]}
    uses = {name: gramline.train("ngram", own, order=3) for name, own in parts.items()}
    return rows[400:-400].take(list(range(0, 3000, 10))), {"uses": uses}
