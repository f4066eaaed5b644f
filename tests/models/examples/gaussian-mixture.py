from gramline.demo.samples import points


def example():
    return points.rows(600, seed=1), {"clusters": 3}
