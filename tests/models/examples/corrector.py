from gramline.demo.samples import misspellings


def example():
    return misspellings.rows(300, seed=1), {}
