import lightgbm
import numpy as np
import pytest

import gpushap
from gpushap.models.importing import NotAForest, import_forest
from tests.models.predicting import assert_predicts_alike, raw_output
from tests.models.zoo import ZOO, counts, lgb, numbers, with_gaps, with_shops
from tests.oracles import assert_close


@pytest.mark.parametrize("name", ["lightgbm_binary", "lightgbm_zero_as_missing", "lightgbm_200_levels"])
def test_covers_give_the_librarys_own_values(name):
    case = ZOO[name]()
    own = case.model.predict(case.rows, pred_contrib=True)
    assert_close(gpushap.TreeExplainer(case.model, device="cpu").shap_values(case.rows), own[:, :-1])


@pytest.mark.parametrize("name", ["lightgbm_nan_unseen_in_training", "lightgbm_zero_as_missing"])
def test_values_near_zero_and_beside_thresholds_go_the_librarys_way(name):
    case = ZOO[name]()
    cuts = case.model.booster_.trees_to_dataframe()["threshold"].dropna().to_numpy(float)
    values = np.r_[cuts, np.nextafter(cuts, np.inf), [0, 1e-36, -1e-36, 1e-34, -1e-34, np.nan, np.inf] * 9]
    assert_predicts_alike(case, np.random.default_rng(0).choice(values, (2000, 4)))


def test_a_split_of_missing_from_all_else_keeps_its_infinite_threshold():
    case = lgb(*with_gaps())
    assert "threshold=inf" in case.model.booster_.model_to_string()
    assert_predicts_alike(case, np.where(case.X > 1, np.inf, case.X))


def test_codes_in_an_array_truncate_and_odd_ones_go_right():
    X, y = numbers()
    X[:, 1] = np.arange(300) % 7
    case = lgb(X, y + 9 * (X[:, 1] % 3), fit={"categorical_feature": [1]}, min_data_per_group=1)
    X[:, 1] = np.resize([-0.5, -1, 0.9, 2.5, 5.99, 7, 1000, np.nan], 300)
    assert_predicts_alike(case, X)


def test_an_integer_array_is_rounded_to_float32():
    X, y = numbers()
    assert_predicts_alike(lgb((X * 20 + 2**26).astype(int), y), (X * 23 + 2**26).astype(int))


def test_an_unseen_label_counts_as_missing():
    case = ZOO["lightgbm_integer_labels"]()
    assert_predicts_alike(case, case.X.assign(shop=case.X["shop"].cat.rename_categories({30: 2})))


def test_labels_need_not_come_as_a_categorical_column():
    case = ZOO["lightgbm_integer_labels"]()
    assert_close(raw_output(case.model, case.X.astype({"shop": float}))[:, 0], case.raw(case.X))


def test_an_ordered_column_is_placed_by_its_dtype():
    X, y = with_shops([30, 10, 20])
    X["shop"] = X["shop"].cat.as_ordered()
    case = lgb(X, y)
    assert_predicts_alike(case)
    with pytest.raises(gpushap.InputError, match="trained on 1 categorical column"):
        raw_output(case.model, X.astype({"shop": float}))
    assert_predicts_alike(lgb(X.assign(k=np.arange(600) % 3), y, fit={"categorical_feature": ["k"]}))


def test_a_prediction_that_is_no_known_link_has_none():
    X, y = numbers()
    assert import_forest(lgb(X, counts(y), reg_sqrt=True).model).link is None
    custom = lgb(X, y > 2, lightgbm.LGBMClassifier, objective=lambda true, raw: (raw - true, np.ones(300)))
    assert import_forest(custom.model).link is None


@pytest.mark.parametrize("option", ["linear_tree", "pred_early_stop"])
def test_what_is_no_sum_of_leaves_is_not_a_forest(option):
    with pytest.raises(NotAForest, match=option):
        import_forest(lgb(*numbers(), **{option: True}).model)
