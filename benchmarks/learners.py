"""Peers of the kinds that learn from tables, each with the same three verbs.

As a command: learners.py PEER VERB INPUT [OUTPUT]. It keeps its model in the working folder, and
prints the seconds and CPU seconds that the verb itself took, and its quality.
"""

import importlib
import io
import json
import os
import pickle
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import pyarrow as pa


def matrix(table, *first):
    """The features as a matrix, after any `first` columns, such as that of an intercept."""
    names = [name for name in table.column_names if name != "target"]
    return np.array([*first, *(table[name].to_numpy() for name in names)]).T


class Learner:
    name = "scikit-learn"
    modules = ()  # These are imported before the clock starts.
    has_one_thread = False

    def load_modules(self):
        for module in self.modules:
            importlib.import_module(module)

    def save(self, model, path):
        path.write_bytes(pickle.dumps(model))

    def load(self, path):
        return pickle.loads(path.read_bytes())


class Classifier(Learner):
    def train(self, table):
        return self.estimator().fit(self.inputs(table), table["label"].to_pylist())

    def apply(self, model, table):
        return {"predicted": model.predict(self.inputs(table))}

    def evaluate(self, model, table):
        right = self.apply(model, table)["predicted"] == np.array(table["label"].to_pylist())
        return f"accuracy {right.mean():.3f}"


class SupportVectors(Classifier):
    name, modules = "SVC", ("sklearn.svm", "PIL.PngImagePlugin")
    has_one_thread = True

    def estimator(self):
        from sklearn.svm import SVC

        return SVC(C=10)

    def inputs(self, table):
        from PIL import Image

        images = [Image.open(io.BytesIO(png)) for png in table["image"].to_pylist()]
        return np.array(images).reshape(len(table), -1) / 255


class Neighbours(SupportVectors):
    name, modules = "3-NN", ("sklearn.neighbors", "PIL.PngImagePlugin")
    has_one_thread = False

    def estimator(self):
        from sklearn.neighbors import KNeighborsClassifier

        return KNeighborsClassifier(3)


class Words(Classifier):
    modules = "sklearn.feature_extraction.text", "sklearn.naive_bayes", "sklearn.pipeline"
    has_one_thread = True

    def __init__(self, **settings):
        self._settings = settings

    def estimator(self):
        from sklearn.feature_extraction.text import TfidfVectorizer
        from sklearn.naive_bayes import ComplementNB
        from sklearn.pipeline import make_pipeline

        return make_pipeline(TfidfVectorizer(**self._settings), ComplementNB())

    def inputs(self, table):
        return table["text"].to_pylist()


class Mixture(Learner):
    modules = ("sklearn.mixture",)

    def train(self, table):
        from sklearn.mixture import GaussianMixture

        return GaussianMixture(16, random_state=0).fit(matrix(table))

    def apply(self, model, table):
        return {"cluster": model.predict(matrix(table))}

    def evaluate(self, model, table):
        return f"log-likelihood {model.score(matrix(table)):.3f}"


class LeastSquares(Learner):
    """With standard errors and prediction intervals, as Gramline gives."""

    name, modules = "statsmodels", ("statsmodels.regression.linear_model",)

    def train(self, table):
        from statsmodels.regression.linear_model import OLS

        fit = OLS(table["target"].to_numpy(), matrix(table, np.ones(len(table))), hasconst=True)
        result = fit.fit("qr")
        _ = result.bse  # The standard errors are worked out only when they are asked for.
        return result

    def save(self, model, path):
        model.save(path, remove_data=True)

    def apply(self, model, table):
        prediction = model.get_prediction(matrix(table, np.ones(len(table))))
        low, high = prediction.conf_int(obs=True).T
        return {"predicted": prediction.predicted_mean, "low": low, "high": high}

    def evaluate(self, model, table):
        predicted, low, high = self.apply(model, table).values()
        y = table["target"].to_numpy()
        covered = np.mean((low <= y) & (y <= high))
        return f"RMSE {np.sqrt(np.mean((predicted - y) ** 2)):.4f}, coverage {covered:.4f}"


class Gibbs(Learner):
    name, modules = "tomotopy", ("tomotopy",)
    workers = os.cpu_count()

    def documents(self, table):
        return [text.split() or ["-"] for text in table["text"].to_pylist()]

    def train(self, table):
        import tomotopy

        model = tomotopy.LDAModel(k=20, alpha=0.1, eta=0.01, seed=1)
        for words in self.documents(table):
            model.add_doc(words)
        with warnings.catch_warnings(action="ignore"):  # It warns that threads make results vary.
            model.train(200, workers=self.workers)
        return model

    def save(self, model, path):
        model.save(str(path), full=False)

    def load(self, path):
        import tomotopy

        return tomotopy.LDAModel.load(str(path))

    def mixtures(self, model, rows):
        return model.infer(list(map(model.make_doc, rows)), workers=self.workers)[0]

    def apply(self, model, table):
        return {"topics": self.mixtures(model, self.documents(table))}

    def evaluate(self, model, table):
        """The perplexity of the known tokens at odd positions, given those at even ones."""
        ids = {word: i for i, word in enumerate(model.used_vocabs)}
        rows = ([word for word in row if word in ids] for row in self.documents(table))
        rows = [row for row in rows if len(row) > 1]
        phi = np.array([model.get_topic_word_dist(topic) for topic in range(model.k)]).T
        pairs = zip(rows, self.mixtures(model, [row[::2] for row in rows]), strict=True)
        chances = np.concatenate([phi[[ids[w] for w in row[1::2]]] @ theta for row, theta in pairs])
        return f"perplexity {np.exp(-np.log(chances, dtype=np.float64).mean()):,.0f}"


def read(path):
    """It imports only the reader that it needs, since a peer's imports count in its time."""
    if path.suffix == ".txt":
        return pa.table({"text": path.read_text("utf-8").split("\n")[:-1]})
    if path.suffix == ".jsonl":
        return importlib.import_module("pyarrow.json").read_json(path)
    return importlib.import_module("pyarrow.parquet").ParquetFile(path).read()


def write(table, added, path):
    if path.suffix == ".txt":
        importlib.import_module("pyarrow.csv").write_csv(pa.table(added).select([0]), path)
    else:
        columns = dict(zip(table.column_names, table.columns, strict=True))
        importlib.import_module("pyarrow.parquet").write_table(pa.table(columns | added), path)


def main(name, verb, source, out=None):
    peer, table, saved = globals()[name](), read(Path(source)), Path(f"{name}.model")
    peer.load_modules()
    arguments = [table] if verb == "train" else [peer.load(saved), table]
    start, cpu = time.perf_counter(), time.process_time()
    result = getattr(peer, verb)(*arguments)
    seconds = time.perf_counter() - start, time.process_time() - cpu
    print(json.dumps([*seconds, result if verb == "evaluate" else ""]))
    if verb == "train":
        peer.save(result, saved)
    elif verb == "apply":
        write(table, result, Path(out))


if __name__ == "__main__":
    main(*sys.argv[1:])
