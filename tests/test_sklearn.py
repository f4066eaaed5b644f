import subprocess
import sys

import numpy as np
import pytest

pytest.importorskip("sklearn")

from sklearn import datasets, linear_model, metrics, naive_bayes
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from gramline.demo.samples import languages
from gramline.models.registry import kind_of
from gramline.sklearn import GaussianMixture, NaiveBayes, Regression, Topics

ROWS = languages.rows(150, 0)
TEXTS, LABELS = ROWS["text"].to_pylist(), ROWS["label"].to_pylist()


@pytest.mark.parametrize(
    "estimator",
    [NaiveBayes(), GaussianMixture(clusters=2, restarts=1), Topics(2, iterations=3), Regression()],
    ids=repr,
)
def test_scikit_learn_s_own_checks_pass(estimator):
    results = check_estimator(estimator, on_fail=None, on_skip=None)
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []
    assert sum(result["status"] == "passed" for result in results) > 35


@pytest.mark.parametrize("estimator", [NaiveBayes, GaussianMixture, Topics, Regression])
def test_defaults_are_those_of_the_kind(estimator):
    settings, params = kind_of(estimator._kind).params_type.describe(), estimator().get_params()
    shared = params.keys() - {"settings", "random_state"}
    assert {name: params[name] for name in shared} == {n: settings[n].default for n in shared}


def test_the_textbook_classifier_of_counts_is_scikit_learn_s():
    counts = CountVectorizer().fit_transform([" ".join(text.split()[:2]) for text in TEXTS])
    counts, labels = counts[counts.getnnz(1) > 0], np.array(LABELS)[counts.getnnz(1) > 0]
    ours = NaiveBayes(form="multinomial", weighting="counts", smoothing=1, calibrate=False)
    theirs = naive_bayes.MultinomialNB().fit(counts, labels).predict_proba(counts)
    np.testing.assert_allclose(ours.fit(counts, labels).predict_proba(counts), theirs, atol=1e-5)


@pytest.mark.parametrize(
    "steps",
    [
        [NaiveBayes()],
        [TfidfVectorizer(), NaiveBayes()],
        [Topics(8), linear_model.RidgeClassifier()],
    ],
    ids=repr,
)
def test_documents_are_classified_in_cross_validation(steps):
    assert cross_val_score(make_pipeline(*steps), TEXTS, LABELS, cv=2).mean() > 0.8


def test_classes_keep_their_type_and_an_empty_document_gets_the_prior():
    model = NaiveBayes().fit(["a b", "a", "c d", "c", "d"], [10, 10, 9, 9, 9])
    assert model.predict(["a", "d"]).tolist() == [10, 9]
    np.testing.assert_allclose(model.predict_proba(["", "a"])[0], [0.6, 0.4])


def test_a_search_finds_the_number_of_clusters_despite_gaps():
    values, planted = datasets.make_blobs(300, 3, centers=3, random_state=1)
    values[::7, 0] = np.nan
    steps = make_pipeline(StandardScaler(), GaussianMixture(restarts=1))
    search = GridSearchCV(steps, {"gaussianmixture__clusters": [1, 2, 3]}, cv=2).fit(values)
    assert metrics.adjusted_rand_score(planted, search.predict(values)) > 0.95


def test_a_data_frame_scores_as_its_dummies_do_under_least_squares():
    pd, sm = pytest.importorskip("pandas"), pytest.importorskip("statsmodels.api")
    rows = sm.datasets.grunfeld.load_pandas().data.rename(columns={"value": "target"})
    targets, folds = rows.pop("invest"), KFold(2, shuffle=True, random_state=0)
    dummies = pd.get_dummies(rows, drop_first=True)
    theirs = cross_val_score(linear_model.LinearRegression(), dummies, targets, cv=folds)
    np.testing.assert_allclose(cross_val_score(Regression(), rows, targets, cv=folds), theirs)
    with pytest.raises(ValueError, match="Acme"):
        Regression().fit(rows, targets).predict(rows.assign(firm="Acme"))


def test_without_scikit_learn_the_error_says_what_to_install():
    program = "import sys; sys.modules['sklearn'] = None; import gramline.sklearn"
    done = subprocess.run([sys.executable, "-P", "-c", program], capture_output=True, text=True)
    assert "pip install scikit-learn" in done.stderr
