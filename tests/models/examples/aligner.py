from gramline.demo.samples import bitext


def example():
    return bitext.rows(400, 1), {}
