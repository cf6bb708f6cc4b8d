import copy
import pickle

import lightgbm
import numpy as np
import pytest
import scipy.sparse
import shap
import xgboost
from sklearn.ensemble import GradientBoostingClassifier, IsolationForest
from sklearn.tree import DecisionTreeRegressor

import gpushap
from gpushap.integrations.shap_backend import GPUTreeExplainer
from tests.integrations.samples import (
    BACKGROUND,
    ROWS,
    TARGETS,
    TASKS,
    X,
    assert_alike,
    assert_left_to_shap,
    assert_unchanged,
    fitted,
    served,
)

LIBRARIES = ("xgboost", "lightgbm", "catboost", "forest", "histogram")
pytestmark = pytest.mark.filterwarnings("ignore:LightGBM binary classifier")
# Between the training values, which shap's own walk can send the wrong way (see test_differences.py).
NEW_ROWS, NEW_BACKGROUND = ROWS + 1e-4, BACKGROUND + 1e-4


def usual_script(explainer, rows=NEW_ROWS):
    before = copy.copy(explainer.expected_value)
    if explainer.model.model_type == "xgboost" and explainer.data is None:
        before = np.zeros_like(before)  # only its shape and dtype: shap's is wrong until the first call
    return before, explainer.shap_values(rows), explainer.expected_value, explainer(rows)


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("library", LIBRARIES)
def test_path_dependent_values_and_interactions_are_unchanged(library, task):
    def script():
        explainer = shap.TreeExplainer(fitted(library, task))
        pairs = explainer.shap_interaction_values(NEW_ROWS)
        return pairs, *usual_script(explainer)[1:], explainer.shap_interaction_values(NEW_ROWS.to_numpy())

    assert_unchanged(script, 2e-6)


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("library", ["xgboost", "lightgbm", "forest", "histogram"])
@pytest.mark.parametrize("background", [None, NEW_BACKGROUND], ids=["covers", "background"])
def test_the_automatic_explainer_is_unchanged(library, task, background):
    # shap.Explainer does not recognise this one model, with or without the patch.
    kind = shap.TreeExplainer if (library, task) == ("histogram", "multiclass") else shap.Explainer
    assert_unchanged(lambda: usual_script(kind(fitted(library, task), background)), 2e-6)


def test_catboost_with_a_background_is_unchanged():
    assert_unchanged(lambda: usual_script(shap.TreeExplainer(fitted("catboost", "binary"), NEW_BACKGROUND)))


def test_other_scikit_learn_models_are_unchanged():
    for model in GradientBoostingClassifier(n_estimators=5), IsolationForest(n_estimators=5, random_state=0):
        model.fit(X, TARGETS["binary"])
        assert_unchanged(lambda model=model: usual_script(shap.TreeExplainer(model)))


def test_float64_arithmetic_is_kept(device):
    assert_unchanged(lambda: usual_script(shap.TreeExplainer(fitted("forest"))), 1e-12, device=device)


def test_a_large_background_is_cut_to_shaps_own_sample():
    assert_unchanged(lambda: usual_script(shap.TreeExplainer(fitted("forest"), X + 1e-4)))
    whole = shap.maskers.Independent(X + 1e-4, max_samples=len(X))
    assert_unchanged(lambda: usual_script(shap.TreeExplainer(fitted("forest"), whole)))


@pytest.mark.parametrize("library", ["xgboost", "histogram", "forest"])
def test_probabilities_are_unchanged(library):
    model = fitted(library, "binary")
    assert_unchanged(lambda: usual_script(shap.TreeExplainer(model, NEW_BACKGROUND, "probability")))


def test_both_classes_of_predict_proba_are_given():
    model = fitted("xgboost", "binary")
    assert_unchanged(lambda: usual_script(shap.TreeExplainer(model, NEW_BACKGROUND, "predict_proba")))


@pytest.mark.parametrize("task", ["regression", "binary"])
def test_losses_are_unchanged(task):
    def script():
        explainer = shap.TreeExplainer(fitted("xgboost", task), NEW_BACKGROUND, "log_loss")
        return explainer.shap_values(NEW_ROWS, TARGETS[task][:6].to_numpy()), explainer.expected_value(1)

    assert_unchanged(script, 1e-5)


@pytest.mark.parametrize("row", [ROWS.iloc[0], ROWS.to_numpy()[0]], ids=["series", "array"])
def test_one_row_has_no_row_axis(row):
    explainer = lambda: shap.TreeExplainer(fitted("forest", "multiclass"))  # noqa: E731
    assert_unchanged(lambda: (explainer().shap_values(row), explainer().shap_interaction_values(row)))


def test_xgboosts_own_matrices_and_sparse_ones_are_read():
    holed = ROWS.mask(ROWS > 0.5)
    booster = fitted("xgboost").get_booster()
    for rows in xgboost.DMatrix(holed), scipy.sparse.csr_matrix(holed.fillna(0).to_numpy()):
        assert_unchanged(lambda rows=rows: shap.TreeExplainer(booster).shap_values(rows))


def test_an_early_stopped_booster_is_explained_at_its_best_round():
    train, test = (xgboost.DMatrix(X[part], TARGETS["regression"][part]) for part in np.s_[:60, 60:])
    stopping = {"evals": [(test, "test")], "early_stopping_rounds": 3, "verbose_eval": False}
    booster = xgboost.train({"eta": 0.9, "nthread": 1}, train, 50, **stopping)
    assert booster.best_iteration + 1 < booster.num_boosted_rounds()
    assert_unchanged(lambda: usual_script(shap.TreeExplainer(booster))[1:], 2e-6)


def test_categories_are_unchanged():
    table = X.assign(b=(X.b > 0).map({True: "up", False: "down"}).astype("category"))
    for model in (
        lightgbm.LGBMRegressor(n_estimators=5, verbose=-1),
        xgboost.XGBRegressor(n_estimators=5, enable_categorical=True),
    ):
        model.fit(table, TARGETS["regression"])
        assert_unchanged(lambda model=model: shap.TreeExplainer(model)(table[:9]), 2e-6)


def test_a_base_value_that_the_script_sets_is_kept():
    with gpushap.patch_shap():
        explainer = shap.TreeExplainer(fitted("forest", "binary"))
        explainer.expected_value = 0.25
        explainer.shap_values(ROWS)
    assert explainer.expected_value == 0.25


def as_dictionary():
    tree = DecisionTreeRegressor(max_depth=2).fit(X, TARGETS["regression"]).tree_
    children = {"children_left": tree.children_left, "children_right": tree.children_right}
    nodes = {"features": tree.feature, "thresholds": tree.threshold, "values": tree.value[:, 0]}
    weights = {"children_default": tree.children_left, "node_sample_weight": tree.weighted_n_node_samples}
    return {"trees": [children | nodes | weights]}


LEFT = {
    "approximate=True": lambda: shap.TreeExplainer(fitted("forest"))(ROWS, approximate=True),
    "tree_limit": lambda: shap.TreeExplainer(fitted("xgboost")).shap_values(ROWS, tree_limit=2),
    "does not read a dict": lambda: shap.TreeExplainer(as_dictionary())(ROWS),
    "covers taken from a background": lambda: shap.TreeExplainer(
        fitted("forest"), shap.maskers.Independent(X, len(X)), feature_perturbation="tree_path_dependent"
    )(ROWS),
    "base margin": lambda: shap.TreeExplainer(fitted("xgboost")).shap_values(
        xgboost.DMatrix(ROWS, base_margin=np.ones(6))
    ),
    "missing the model's columns": lambda: shap.TreeExplainer(fitted("forest"))(ROWS.add_prefix("new ")),
    "unpickled": lambda: pickle.loads(pickle.dumps(shap.TreeExplainer(fitted("forest"))))(ROWS),
}


@pytest.mark.parametrize("reason", LEFT)
def test_the_rest_is_left_to_shap(reason):
    assert_left_to_shap(LEFT[reason], reason)


@pytest.mark.parametrize("kind", [shap.Explainer, shap.TreeExplainer, GPUTreeExplainer])
def test_what_would_crash_shap_is_refused(kind):
    with gpushap.patch_shap(), pytest.raises(gpushap.ModelError, match="use gpushap"):
        kind(fitted("catboost", "multiclass"), BACKGROUND)


def test_a_catboost_pool_is_left_to_shap():
    from catboost import Pool

    assert_left_to_shap(lambda: shap.TreeExplainer(fitted("catboost")).shap_values(Pool(ROWS)), "Pool")


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("background", [None, NEW_BACKGROUND], ids=["covers", "background"])
def test_the_backend_gives_what_the_tree_explainer_gives(task, background):
    model = fitted("xgboost", task)
    with served():
        explainer = pickle.loads(pickle.dumps(GPUTreeExplainer(model, background)))
        ours = usual_script(explainer)
    assert isinstance(explainer, shap.TreeExplainer)
    assert_alike(ours, usual_script(shap.TreeExplainer(model, background)), 2e-6)


def test_the_backend_takes_a_gpu_where_there_is_one(host_gpu):
    values = GPUTreeExplainer(fitted("forest")).shap_interaction_values(ROWS)
    assert host_gpu.launches
    assert_alike(values, shap.TreeExplainer(fitted("forest")).shap_interaction_values(ROWS), 1e-12)


def test_installing_gpushap_registers_the_backend():
    from importlib.metadata import entry_points

    assert entry_points(group="shap.tree_backends")["gpushap"].load() is GPUTreeExplainer


@pytest.mark.skipif("GPUTreeExplainer" in vars(shap), reason="this shap has no backends")
def test_shap_finds_the_backend():
    assert shap.GPUTreeExplainer is shap.explainers.GPUTree is GPUTreeExplainer
