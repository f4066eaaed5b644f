from gramline.demo.samples import glyphs


def example():
    return glyphs.rows(90, seed=1), {"components": 8}
