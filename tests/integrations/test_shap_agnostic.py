import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import shap
from shap.utils._legacy import DenseData

import gpushap
from tests.integrations.samples import (
    BACKGROUND,
    ROWS,
    TASKS,
    X,
    assert_alike,
    assert_left_to_shap,
    assert_unchanged,
    fitted,
    patched,
    prediction,
)
from tests.oracles import assert_close, marginal_worth, shapley_values

pytestmark = pytest.mark.filterwarnings("ignore:X (does not have valid|has) feature names")
A, B = ROWS.to_numpy(), BACKGROUND.to_numpy()


def cubic(rows):
    x = np.asarray(rows)
    return x[:, 0] * x[:, 1] * x[:, 2] + np.sin(x[:, 3]) * x[:, 0]


def quadratic(rows):
    """An order and its reverse explain this exactly, so two samplers must agree."""
    x = np.asarray(rows)
    return x[:, 0] * x[:, 1] + x[:, 2:].sum(axis=1) ** 2


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("library", ["xgboost", "forest", "linear", "neighbours"])
def test_kernel_values_are_unchanged(library, task):
    def script():
        explainer = shap.KernelExplainer(prediction(fitted(library, task, named=False)), B)
        return explainer.shap_values(A), explainer.shap_values(A[0]), explainer(A), explainer.expected_value

    assert_unchanged(script)


def test_kernel_takes_frames_summaries_and_the_logit_link():
    def script():
        function = fitted("linear", "binary").predict_proba
        explainer = shap.KernelExplainer(function, shap.kmeans(X, 4), link="logit")
        return explainer(ROWS, silent=True), explainer.shap_values(ROWS.iloc[0], nsamples=100, l1_reg=False)

    assert_unchanged(script, 1e-9)


def test_kernel_takes_a_forest_whose_names_shap_has_erased():
    assert_unchanged(lambda: shap.KernelExplainer(fitted("forest").predict, BACKGROUND)(ROWS), 1e-9)


def test_kernel_gives_the_model_what_shap_gives_it():
    def function(rows):
        assert type(rows) is np.ndarray and rows.dtype == object
        return ((rows[:, 5] == "up") * rows[:, 0] * rows[:, 1]).astype(float)[:, None]

    table = X.assign(way=np.where(X.c > 0, "up", "down"))
    assert_unchanged(lambda: shap.KernelExplainer(function, table[100:110])(table[:3]), 1e-9)


def test_kernel_takes_sparse_matrices():
    rows, background = (scipy.sparse.csr_matrix(np.maximum(cells, 0)) for cells in (A, B))
    function = lambda cells: cubic(cells.toarray())  # noqa: E731
    assert_unchanged(lambda: shap.KernelExplainer(function, background).shap_values(rows), 1e-9)


def test_kernel_keeps_ten_features_by_default():
    slopes, rows = np.r_[np.full(10, 5.0), np.full(4, 0.01)], np.ones((2, 14))

    def script(**options):
        return shap.KernelExplainer(lambda x: x @ slopes, np.zeros((1, 14))).shap_values(rows, **options)

    assert ((patched(script) != 0) == (slopes > 1)).all()
    assert_unchanged(script, 0.01)
    assert_unchanged(lambda: script(l1_reg=False), 1e-9)


@pytest.mark.parametrize("task", TASKS)
def test_sampling_has_shaps_shapes_and_is_no_less_accurate(task):
    function = prediction(fitted("linear" if task == "regression" else "forest", task, named=False))
    exact = shapley_values(marginal_worth(function, A, B))

    def script():
        np.random.seed(0)
        explainer = shap.SamplingExplainer(function, B)
        return explainer(A), explainer.shap_values(A[0], nsamples=1000), explainer.expected_value

    ours, theirs = patched(script), script()
    assert_alike(ours, theirs, 0.2 * np.abs(exact).max())
    assert np.std(ours[0].values - exact) < 1.3 * np.std(theirs[0].values - exact)


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("library", ["xgboost", "neighbours"])
def test_exact_values_are_unchanged(library, task):
    assert_unchanged(lambda: shap.Explainer(prediction(fitted(library, task)), BACKGROUND)(ROWS))


@pytest.mark.parametrize("interactions", [True, 2])
def test_exact_interactions_are_shaps_kind(interactions, device):
    for function in cubic, lambda rows: np.c_[cubic(rows), quadratic(rows)]:
        script = lambda f=function: shap.ExactExplainer(f, B)(A, interactions=interactions)  # noqa: E731
        assert_unchanged(script, 1e-10, device=device)


def test_exact_takes_names_one_column_of_outputs_and_a_plain_link():
    def script():
        odds = fitted("linear", "binary", named=False).predict_proba
        return (
            shap.explainers.Exact(lambda rows: cubic(rows)[:, None], B, feature_names=list("vwxyz"))(A),
            shap.explainers.Exact(odds, B, link=shap.links.logit, linearize_link=False)(A),
        )

    assert_unchanged(script, 1e-10)


def test_a_masker_of_a_frame_gives_the_model_frames_of_floats():
    def function(rows):
        assert (rows.dtypes == np.float64).all()
        return rows["a"] * rows["b"]

    whole = (X * 3).astype(int)
    assert_unchanged(lambda: shap.Explainer(function, whole[100:110])(whole[:4]), 1e-10)


@pytest.mark.parametrize("outputs", [1, 2, 3])
def test_permutation_values_are_unchanged(outputs):
    wide = pd.DataFrame(np.random.default_rng(0).normal(size=(12, 11))).add_prefix("x")

    def function(rows):
        return np.multiply.outer(quadratic(rows), np.arange(1, outputs + 1) if outputs > 1 else 1)

    function.output_names = list("pqr")[:outputs] if outputs > 1 else None

    def script():
        explainer = shap.Explainer(function, wide[3:], seed=1)
        assert isinstance(explainer, shap.PermutationExplainer)
        return explainer(wide[:3]), explainer.shap_values(wide[:3]), explainer(wide[:3], max_evals=23)

    assert_unchanged(script, 1e-10)


@pytest.mark.parametrize("task", TASKS)
def test_permutation_estimates_a_models_values(task):
    function = prediction(fitted("forest", task, named=False))
    script = lambda: shap.PermutationExplainer(function, B, seed=0, max_evals=900)(A[:2])  # noqa: E731
    assert_unchanged(script, 0.03)
    assert_close(patched(script).values, shapley_values(marginal_worth(function, A[:2], B)), 0.03)


def test_a_seed_repeats_a_result():
    runs = [patched(lambda s=s: shap.PermutationExplainer(cubic, B, seed=s)(A).values) for s in (1, 1, 2)]
    assert (runs[0] == runs[1]).all() and (runs[0] != runs[2]).any()


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_linear_values_are_unchanged(task, dtype):
    def script():
        explainer, rows = shap.Explainer(fitted("linear", task), X.astype(dtype)), ROWS.astype(dtype)
        return explainer(rows), explainer(A), explainer.shap_values(rows), explainer.expected_value

    assert_unchanged(script, 1e-12 if dtype is np.float64 else 1e-6)


def test_linear_takes_pairs_sparse_rows_and_one_row():
    def script():
        explainer = shap.LinearExplainer((np.arange(5.0), 2.0), (B.mean(axis=0), np.cov(B.T)))
        return explainer(A), explainer.shap_values(scipy.sparse.csr_matrix(A)), explainer.shap_values(A[0])

    assert_unchanged(script, 1e-12)


class OwnSolver(shap.KernelExplainer):
    def solve(self, *args):
        return tuple(2 * part for part in super().solve(*args))


def with_holes(rows):
    return np.where(rows[:, 0] > 0, np.nan, rows[:, 1])


GROUPED = DenseData(B, ["ab", "cde"], [np.array([0, 1]), np.array([2, 3, 4])])
LEFT = {
    "no such method": lambda: shap.AdditiveExplainer(lambda x: x.sum(axis=1), shap.maskers.Independent(B))(A),
    "the masker is a Partition": lambda: shap.ExactExplainer(cubic, shap.maskers.Partition(B))(A),
    "the masker is a function": lambda: shap.Explainer(cubic, lambda mask, x: (x * mask)[None], seed=0)(A),
    "error_bounds": lambda: shap.PermutationExplainer(cubic, B, seed=0)(A, error_bounds=True),
    "groups": lambda: shap.KernelExplainer(cubic, GROUPED).shap_values(A),
    "keep_index": lambda: shap.KernelExplainer(cubic, BACKGROUND.rename_axis("i"), keep_index=True)(
        ROWS.rename_axis("i")
    ),
    "alpha": lambda: shap.KernelExplainer(cubic, B).shap_values(A, l1_reg=0.001),
    "too small": lambda: shap.KernelExplainer(lambda x: x[:, 0], B).shap_values(A, nsamples=12),
    "own solve": lambda: OwnSolver(cubic, B).shap_values(A),
    "background row": lambda: shap.ExactExplainer(with_holes, B)(A),
    "correlation": lambda: shap.LinearExplainer(
        fitted("linear"), shap.maskers.Impute(X), nsamples=5
    ).shap_values(A),
}


@pytest.mark.parametrize("reason", LEFT)
def test_the_rest_is_left_to_shap(reason):
    assert_left_to_shap(LEFT[reason], reason)


def test_columns_that_shap_refuses_are_refused():
    with gpushap.patch_shap():
        explainer = shap.KernelExplainer(cubic, BACKGROUND)
        for columns in (["other", *ROWS.columns[:-1]], [ROWS.columns[1], *ROWS.columns[1:]]):
            with pytest.raises(ValueError, match="column names"):
                explainer.shap_values(ROWS.set_axis(columns, axis=1), silent=True)
