import numpy as np
import pandas as pd
import pytest
import xgboost

import gpushap
from gpushap.models.importing import NotAForest, import_forest
from tests.models.predicting import assert_predicts_alike, raw_output
from tests.models.zoo import ZOO, counts, numbers, with_gaps, with_shops, xgb, xgb_booster
from tests.oracles import assert_close


@pytest.mark.parametrize("name", ["xgboost_binary", "xgboost_pruned", "xgboost_categories"])
def test_covers_give_the_librarys_own_values(name):
    case = ZOO[name]()
    own = case.model.get_booster().predict(
        xgboost.DMatrix(case.rows, enable_categorical=True), pred_contribs=True
    )
    assert_close(gpushap.TreeExplainer(case.model, device="cpu").shap_values(case.rows), own[:, :-1])


@pytest.mark.parametrize(
    ("objective", "function"),
    [
        ("reg:gamma", "exp"),
        ("reg:tweedie", "exp"),
        ("survival:cox", "exp"),
        ("reg:absoluteerror", "identity"),
        ("reg:logistic", "logistic"),
        ("binary:logitraw", "logistic"),
        ("binary:hinge", None),
    ],
)
def test_each_objective_has_its_intercept_and_link(objective, function):
    X, y = numbers()
    case = xgb(X, counts(y) if function == "exp" else y > 2, objective=objective, n_estimators=2)
    assert_predicts_alike(case)
    assert getattr(import_forest(case.model).link, "function", None) == function


def test_a_classifier_that_saw_one_class_has_a_finite_intercept():
    pytest.importorskip("xgboost", "3.2", reason="earlier releases refuse to train it")
    assert_predicts_alike(xgb(numbers()[0], np.zeros(300), xgboost.XGBClassifier))


def test_no_rounds_leave_the_intercept():
    assert_predicts_alike(xgb(*numbers(), n_estimators=0, base_score=3))


def test_a_wrapper_stops_at_the_best_round_and_its_booster_does_not():
    model = ZOO["xgboost_stopped_early"]().model
    assert import_forest(model).trees.n_trees == model.best_iteration + 1
    assert import_forest(model.get_booster()).trees.n_trees == model.best_iteration + 3


def test_an_offset_replaces_the_intercept():
    case = ZOO["xgboost_poisson"]()
    forest, offset = import_forest(case.model), np.linspace(0, 1, 12)
    assert forest.offset_replaces_intercept
    own = case.model.predict(case.rows, output_margin=True, base_margin=offset)
    assert_close(raw_output(forest, case.rows)[:, 0] - forest.intercept + offset, own)


@pytest.mark.parametrize("marker", [0, 0.1, np.inf])
def test_the_missing_marker_is_compared_in_float32(marker):
    assert_predicts_alike(xgb(*with_gaps(marker), missing=marker))


def test_a_booster_reads_codes_from_an_array():
    X, y = numbers()
    X[:, 1] = np.arange(300) % 7
    data = xgboost.DMatrix(X, y + 9 * (X[:, 1] % 2), feature_types=list("qcqq"), enable_categorical=True)
    case = xgb_booster(xgboost.train({"nthread": 1}, data, 3), X)
    assert_predicts_alike(case)
    with pytest.raises(gpushap.InputError, match="'1' is categorical, but the model has no labels"):
        raw_output(case.model, pd.DataFrame(X).astype({1: "category"}))


@pytest.mark.skipif(xgboost.__version__ < "3.4", reason="older releases cannot store these labels")
@pytest.mark.parametrize("labels", [["é", "ü ö", "日本", "a"], np.array([60000, 3, 255], np.uint16)])
def test_labels_come_back_as_they_were(labels):
    assert_predicts_alike(xgb(*with_shops(labels), enable_categorical=True))


def test_an_unseen_label_is_refused_as_by_the_library():
    case = ZOO["xgboost_categories"]()
    with pytest.raises(gpushap.InputError, match="'kiosk' is not one of the model's categories"):
        raw_output(case.model, case.rows.assign(shop="kiosk"))


@pytest.mark.filterwarnings("ignore")
def test_a_linear_booster_is_not_a_forest():
    with pytest.raises(NotAForest, match="gblinear"):
        import_forest(xgboost.XGBRegressor(booster="gblinear", n_estimators=2).fit(*numbers()))
