from gramline.demo.samples import bitext


def example():
    return bitext.rows(1200, 1).drop_columns("links"), {"beam": 10, "tuning_rounds": 2}
