from gramline.demo.samples import languages


def example():
    return languages.rows(400, seed=1), {"tokenizer": "char"}
