from gramline.demo.samples.english import documentation


def example():
    return documentation()[:600], {}
