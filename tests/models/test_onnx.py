import catboost
import lightgbm
import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
import xgboost
from onnx import TensorProto, helper, numpy_helper
from sklearn import compose, ensemble, linear_model, pipeline, preprocessing

import gpushap
from gpushap import InputError, ModelError, TreeExplainer
from tests.oracles import assert_close, marginal_worth, shapley_values

rng = np.random.default_rng(0)
X = np.c_[rng.normal(size=(400, 3)), rng.integers(8, size=400)].astype(np.float32)
Y = 2 * X[:, 0] + X[:, 1] * (X[:, 2] > 0) + 3 * np.isin(X[:, 3], [1, 4, 6])
GAPS = np.where(rng.random(X.shape) < [0.1, 0.1, 0.1, 0], np.nan, X)
TARGETS = {"numbers": Y, "two": (Y > 1).astype(int), "three": np.digitize(Y, [0, 2])}


def of_sklearn(model, rows=X, **options):
    return pytest.importorskip("skl2onnx", exc_type=ImportError).to_onnx(model, rows[:1], **options)


def converted(library, target, folder):
    """The model, its ONNX graph, and its rows."""
    kind, y = "Regressor" if target == "numbers" else "Classifier", TARGETS[target]
    if library == "catboost":
        model = getattr(catboost, f"CatBoost{kind}")(8, depth=3, verbose=0, allow_writing_files=False).fit(
            X, y
        )
        model.save_model(str(folder / "model.onnx"), format="onnx")
        return model, onnx.load(folder / "model.onnx"), X
    if library in ("RandomForest", "GradientBoosting"):
        model = getattr(ensemble, library + kind)(n_estimators=4, max_depth=3, random_state=0).fit(X, y)
        return model, of_sklearn(model), X
    tools = pytest.importorskip("onnxmltools")
    types = [("rows", tools.convert.common.data_types.FloatTensorType([None, 4]))]
    if library == "xgboost":
        model = getattr(xgboost, f"XGB{kind}")(n_estimators=4, max_depth=3).fit(GAPS, y)
        return model, tools.convert_xgboost(model, initial_types=types), GAPS
    model = getattr(lightgbm, f"LGBM{kind}")(n_estimators=4, num_leaves=6, min_data_per_group=5, verbose=-1)
    model.fit(GAPS, y, categorical_feature=[3])
    return model, tools.convert_lightgbm(model, initial_types=types), GAPS


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("library", ["catboost", "RandomForest", "GradientBoosting", "xgboost", "lightgbm"])
def test_a_converted_ensemble_is_a_forest(library, target, tmp_path):
    model, graph, rows = converted(library, target, tmp_path)
    ours, theirs = (gpushap.explain(each, rows[:20], rows[20:50]) for each in (graph, model))
    assert ours.method == "tree_interventional"
    if target != "numbers":
        e = TreeExplainer(graph, rows[20:50], "probability")(rows[:20])
        expected = model.predict_proba(rows[:20])
        assert_close(e.values.sum(axis=1) + e.base_values, expected[:, 1] if e.values.ndim == 2 else expected)
    assert_close(
        ours.values, theirs.values[..., 1] if theirs.values.ndim > ours.values.ndim else theirs.values
    )


def ensemble_graph(node, *later, width=3):
    rows = helper.make_tensor_value_info("rows", TensorProto.FLOAT, [None, width])
    out = helper.make_tensor_value_info([node, *later][-1].output[0], TensorProto.FLOAT, [None, 1])
    opsets = [helper.make_opsetid("", 20), helper.make_opsetid("ai.onnx.ml", 5)]
    return helper.make_model(
        helper.make_graph([node, *later], "g", [rows], [out]), opset_imports=opsets, ir_version=10
    )


def every_mode(**options):
    """A chain of tests, one of each kind, with a leaf where each holds."""
    return helper.make_node(
        "TreeEnsemble",
        ["rows"],
        ["sum"],
        domain="ai.onnx.ml",
        n_targets=1,
        tree_roots=[0, 4],
        nodes_modes=numpy_helper.from_array(np.arange(7, dtype=np.uint8)),
        nodes_featureids=[0, 1, 0, 1, 2, 2, 2],
        nodes_splits=numpy_helper.from_array(np.float32([-1, -1, 1, 1, 0.5, 2, 0])),
        nodes_truenodeids=[0, 1, 2, 3, 5, 6, 7],
        nodes_trueleafs=[1, 1, 1, 1, 1, 0, 1],
        nodes_falsenodeids=[1, 2, 3, 4, 5, 6, 8],
        nodes_falseleafs=[0, 0, 0, 1, 0, 1, 1],
        nodes_missing_value_tracks_true=[0, 1, 1, 0, 0, 0, 0],
        membership_values=numpy_helper.from_array(np.float32([1, 3, np.nan])),
        leaf_targetids=[0] * 9,
        leaf_weights=numpy_helper.from_array(np.float32([1, 2, 4, 8, 16, 32, 64, 128, 256])),
        **options,
    )


def brute(graph, rows, background):
    session = onnxruntime.InferenceSession(graph.SerializeToString())
    return shapley_values(marginal_worth(lambda T: session.run(None, {"rows": T})[0][:, 0], rows, background))


@pytest.mark.skipif(onnxruntime.__version__ < "1.21", reason="it cannot run this operator")
@pytest.mark.parametrize(
    ("graph", "method"),
    [
        (lambda: ensemble_graph(every_mode()), "tree_interventional"),
        (lambda: ensemble_graph(every_mode(aggregate_function=0)), "tree_interventional"),
        (lambda: ensemble_graph(every_mode(aggregate_function=3)), "exact"),
        (lambda: ensemble_graph(every_mode(), helper.make_node("Sqrt", ["sum"], ["out"])), "exact"),
        (lambda: ensemble_graph(every_mode(), helper.make_node("Mul", ["sum", "sum"], ["out"])), "exact"),
    ],
)
def test_every_kind_of_test_is_read_and_only_a_sum_is_taken_for_one(graph, method):
    rows = rng.choice(np.float32([-1, 1, 0.5, 2, 3, 3.5, np.nan]), (40, 3))
    e = gpushap.explain(graph(), rows[:30], rows[30:])
    assert e.method == method
    assert_close(e.values, brute(graph(), rows[:30], rows[30:]))


def test_trees_without_covers_need_a_background(tmp_path):
    with pytest.raises(InputError, match="only against a background"):
        gpushap.explain(converted("catboost", "numbers", tmp_path)[1], X)


def test_a_graph_with_an_input_for_each_column_is_called_from_memory_and_from_a_file(tmp_path):
    frame = pd.DataFrame(
        {"age": X[:, 0], "shop": np.array(["007", "NA"], object)[TARGETS["two"]], "debt": X[:, 1]}
    )
    encode = compose.make_column_transformer(
        (preprocessing.OneHotEncoder(), ["shop"]), remainder="passthrough"
    )
    labels = np.array(["low", "mid", "high"])[TARGETS["three"]]
    model = pipeline.make_pipeline(encode, linear_model.LogisticRegression()).fit(frame, labels)
    graph, rows, background = of_sklearn(model, frame.astype({"shop": object})), frame[:5], frame[5:15]
    expected = shapley_values(marginal_worth(model.predict_proba, rows, background))
    e = gpushap.explain(graph, rows.iloc[:, ::-1], background)
    assert e.output_names == ["high", "low", "mid"]
    assert_close(e.values[:, ::-1], expected, 1e-4)
    onnx.save(graph, tmp_path / "model.onnx")
    rows.to_csv(tmp_path / "rows.csv", index=False)
    gpushap.explain_file(tmp_path / "model.onnx", tmp_path / "rows.csv", tmp_path / "out", background)
    assert_close(gpushap.load(tmp_path / "out").values, expected, 1e-4)


def test_a_file_of_trees_is_a_forest_and_a_cut_one_is_refused(tmp_path):
    model, path = converted("catboost", "numbers", tmp_path)[0], tmp_path / "model.onnx"
    pd.DataFrame(X[:20]).add_prefix("f").to_csv(tmp_path / "rows.csv", index=False)
    gpushap.explain_file(path, tmp_path / "rows.csv", tmp_path / "out", tmp_path / "rows.csv")
    assert_close(gpushap.load(tmp_path / "out").values, TreeExplainer(model, X[:20]).shap_values(X[:20]))
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(ModelError, match="cut short"):
        gpushap.explain_file(path, tmp_path / "rows.csv", tmp_path / "other", tmp_path / "rows.csv")
