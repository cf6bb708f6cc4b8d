"""Models that must be called get the kind of table that they expect, and their faults are named."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVR

import gpushap
from gpushap import ExactExplainer, InputError, ModelError
from gpushap_kernels.cuda import runtime
from tests.coalitions.models import data, three_way
from tests.oracles import assert_close, marginal_worth, shapley_values

FRAME = pd.DataFrame(
    {
        "count": np.array([1, 2, 3, 4], np.int16),
        "text": ["a", "bb", None, "dddd"],
        "kind": pd.Categorical(["x", "y", None, "x"], ["y", "unused", "x"], ordered=True),
        "day": pd.to_datetime(["2020-01-01", "2020-01-05", None, "2021-03-01"], utc=True),
        "flag": [True, False, False, True],
        "maybe": pd.array([1, None, 3, 4], "Int64"),
        "id": 2**60 + np.arange(4),
        7: pd.Series([None, np.nan, 1, True], dtype=object),
    }
)


def score(frame):
    assert frame.dtypes.equals(FRAME.dtypes)
    size = frame["text"].str.len().fillna(9) * frame["count"] * frame["kind"].cat.codes
    odd = (frame["id"] % 2) * frame["day"].dt.day.fillna(-1) * frame["maybe"].fillna(7).astype(int)
    return size + odd * ~frame["flag"] + frame[7].map(lambda cell: len(type(cell).__name__) + (cell is None))


def test_a_frame_keeps_its_names_dtypes_and_text(device):
    rows, background = FRAME[2:], FRAME[:2]
    exact = shapley_values(marginal_worth(score, rows, background))
    result = ExactExplainer(score, background, device=device)(rows.iloc[:, ::-1])
    assert result.feature_names == [str(name) for name in FRAME.columns[::-1]]
    assert_close(result.values, exact[:, ::-1])


def test_categories_are_matched_by_label_and_new_ones_are_kept():
    background = pd.DataFrame({"kind": pd.Categorical(["b", "a"]), "n": [1, 3]})
    rows = pd.DataFrame({"kind": pd.Categorical(["ccc", "b"], ["ccc", "b"]), "n": [2.5, 2]})
    explainer = ExactExplainer(lambda X: X["kind"].cat.codes + X["n"], background)
    assert explainer.shap_values(rows).tolist() == [[1.5, 0.5], [0.5, 0]]
    assert explainer.shap_values(rows.iloc[0]).tolist() == [1.5, 0.5]


@pytest.mark.parametrize(
    ("convert", "back"),
    [
        (lambda X: X.astype(np.int32), lambda X: X),
        (lambda X: X.astype(np.float32), lambda X: X),
        (lambda X: X.astype(object), lambda X: X.astype(float)),
        (lambda X: X.astype(str).astype(object), lambda X: X.astype(float)),
        (lambda X: X.astype(np.int64) + 2**60, lambda X: X - 2**60),
        (scipy.sparse.csr_matrix, lambda X: X.toarray()),
        (lambda X: pl.DataFrame(X, list("abcde")), lambda X: X.to_numpy()),
        (lambda X: pa.table(dict(zip("abcde", X.T, strict=True))), lambda X: X.to_pandas().to_numpy()),
    ],
)
def test_the_model_gets_the_kind_of_table_that_the_background_is(convert, back):
    rows, background = (part.round() for part in data(5))

    def model(X):
        like = convert(background)
        assert type(X) is type(like) and getattr(X, "dtype", None) == getattr(like, "dtype", None)
        return three_way(back(X))

    values = ExactExplainer(model, convert(background)).shap_values(convert(rows))
    assert_close(values, shapley_values(marginal_worth(three_way, rows, background)))


def test_rows_are_not_rounded_to_the_backgrounds_dtype():
    for background in (np.zeros((1, 2), int), np.zeros((1, 2), np.float32)):
        explainer = ExactExplainer(lambda X: X.sum(axis=1), background, precision="float64")
        assert explainer.shap_values([0.1, 0]).tolist() == [0.1, 0]


def test_a_model_that_overwrites_its_input_harms_nothing():
    def model(X):
        X *= 2
        return X.sum(axis=1)

    rows, background = data(3)
    values = ExactExplainer(model, background).shap_values(rows)
    assert_close(values, 2 * (data(3)[0] - data(3)[1].mean(axis=0)))
    assert (background == data(3)[1]).all()


@pytest.mark.filterwarnings("error")
def test_an_estimator_gets_its_own_columns_and_names_its_classes():
    rows, background = (pd.DataFrame(part, columns=list("abcde")) for part in data(5, n_background=20))
    model = KNeighborsClassifier().fit(background, np.where(background["a"] > 0, "yes", "no"))
    exact = shapley_values(marginal_worth(model.predict_proba, rows, background))
    for given in (background.iloc[:, ::-1], background.to_numpy()):
        result = ExactExplainer(model, given)(rows)
        assert (result.output_names, result.feature_names) == (["no", "yes"], list("abcde"))
        assert_close(result.values, exact)


def test_a_torch_module_gets_tensors_of_its_own_dtype(device):
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    layers = torch.nn.Linear(5, 8), torch.nn.Tanh(), torch.nn.Dropout(), torch.nn.Linear(8, 2)
    module, (rows, background) = torch.nn.Sequential(*layers), data(5)
    with pytest.raises(ModelError, match=r"Dropout is in training mode.*eval"):
        ExactExplainer(module, background)
    module.eval()
    exact = shapley_values(
        marginal_worth(lambda X: module(torch.tensor(X).float()).detach(), rows, background)
    )
    for model, given in [
        (module, background),
        (module, pd.DataFrame(background)),
        (module.forward, torch.tensor(background, requires_grad=True)),
        (lambda X: module(X), torch.tensor(background).float()),
    ]:
        assert_close(ExactExplainer(model, given, device=device).shap_values(torch.tensor(rows)), exact)


@pytest.mark.gpu
def test_a_cuda_module_is_explained_on_its_device():
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("this build of PyTorch has no CUDA")
    module, (rows, background) = torch.nn.Linear(5, 1).cuda(), data(5)
    values = ExactExplainer(module, background, device="cuda").shap_values(torch.tensor(rows).cuda())
    assert_close(
        runtime.to_host(values), (rows - background.mean(axis=0)) * module.weight.detach().cpu().numpy()
    )


def _raises(X):
    if (X[:, 1] == 99).any():
        raise KeyError("no such thing")
    return X[:, 0]


@pytest.mark.parametrize("kind", [ExactExplainer, gpushap.KernelExplainer, gpushap.SamplingExplainer])
@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (_raises, "raised KeyError: 'no such thing'"),
        (lambda X: np.where(X[:, 1] == 99, np.nan, 0), "returned NaN"),
        (lambda X: np.c_[X[:, 0], np.where(X[:, 1] == 99, -np.inf, 0)], "returned -inf"),
    ],
)
def test_a_failing_model_is_reported_with_the_cause_and_the_row(device, kind, model, cause):
    rows, background = data(4, n_rows=7)
    rows[5, 1] = 99
    with pytest.raises(ModelError, match=f"row 105 .*{cause}") as caught:
        kind(model, background, device=device, batch_size=1000)(rows, first_row=100)
    assert isinstance(caught.value.__cause__, KeyError) == (model is _raises)
    with pytest.raises(ModelError, match=f"background row 5 .*{cause}"):
        kind(model, rows, device=device)


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (lambda X: X[:2, 0], r"the shape \(2,\) for 6 samples"),
        (lambda X: X.sum(), r"the shape \(\) for 6 samples"),
        (lambda X: X[:, :, None], r"the shape \(6, 4, 1\)"),
        (lambda X: X[:, :0], r"the shape \(6, 0\)"),
        (lambda X: X[:, : 2 + (len(X) > 6)], r"row 0 .* not \(\d+, 2\)"),
        (lambda X: ["cat"] * len(X), "not numbers; for a classifier, explain predict_proba"),
        (lambda X: None, "returned None"),
        (lambda X: [[1], [1, 2]], "no array"),
        (SVR(), "not fitted"),
        ("model.json", "is a path, not a model"),
    ],
)
def test_a_wrong_kind_of_answer_is_named(model, cause):
    rows, background = data(4)
    with pytest.raises(ModelError, match=cause):
        ExactExplainer(model, background)(rows)


@pytest.mark.parametrize(
    ("rows", "background", "cause"),
    [
        (np.ones((2, 3)), np.ones((2, 4)), "3 columns, but the model takes 4"),
        (np.ones((2, 3)), np.ones((0, 3)), "background is empty"),
        (np.ones((2, 3)), np.ones((2, 3, 3)), r"shape \(rows, 3, 3\), not \(2, 3\)"),
        (pd.DataFrame({"b": [1]}), pd.DataFrame({"a": [1]}), "missing the model's column 'a'"),
        (pd.DataFrame({"a": ["x"]}), pd.DataFrame({"a": [1]}), "column 'a': 'x' is not a number"),
        (pd.DataFrame({"a": [2**60 + 1]}), pd.DataFrame({"a": [1]}), r"beyond 2\*\*53"),
        (np.array([[2**60 + 1]]), np.array([[1]]), r"beyond 2\*\*53"),
        (pd.DataFrame({"a": [[1]]}), pd.DataFrame({"a": ["x"]}), "nested"),
    ],
)
def test_rows_that_do_not_suit_the_background_are_refused(rows, background, cause):
    with pytest.raises(InputError, match=cause):
        ExactExplainer(lambda X: np.zeros(len(X)), background)(rows)


def test_a_library_that_reads_columns_by_position_gets_them_in_its_own_order():
    lightgbm = pytest.importorskip("lightgbm")
    rows, frame = (pd.DataFrame(part, columns=["a b", *"cdef"]) for part in data(5, n_background=200))
    model = lightgbm.LGBMRegressor(n_estimators=3, linear_tree=True, verbose=-1, n_jobs=1)
    model.fit(frame, three_way(frame.to_numpy()))
    exact = shapley_values(marginal_worth(model.predict, rows, frame[:4]))
    for each in (model, model.booster_, model.booster_.predict):
        assert_close(gpushap.explain(each, rows, frame[:4].iloc[:, ::-1]).values, exact)


def test_one_row_of_a_frame_gets_its_dtypes_back():
    frame = pd.DataFrame({"n": [1, 2], "x": np.float32([0.5, 1]), "kind": pd.Categorical([7, 8])})

    def model(X):
        assert X.dtypes.equals(frame.dtypes)
        return X["n"] + X["x"] + X["kind"].cat.codes

    assert ExactExplainer(model, frame).shap_values(frame.iloc[1]).tolist() == [0.5, 0.25, 0.5]
