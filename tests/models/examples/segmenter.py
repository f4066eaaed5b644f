from gramline.demo.samples import chinese


def example():
    return chinese.rows(400, seed=1), {}
