from gramline.demo.samples import curve


def example():
    return curve.rows(400, seed=1), {"degree": 3}
