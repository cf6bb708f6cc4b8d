import catboost
import numpy as np
import pytest

import gpushap
from gpushap.models.catboost_labels import hashes
from gpushap.models.importing import NotAForest, import_forest
from tests.models.predicting import assert_predicts_alike, raw_output
from tests.models.zoo import ZOO, cat, classes, numbers, shops, with_shops
from tests.oracles import assert_close


@pytest.mark.parametrize("name", ["catboost_binary", "catboost_one_hot"])
def test_covers_give_the_librarys_own_values(name):
    case = ZOO[name]()
    pool = catboost.Pool(case.rows, cat_features=case.model.get_cat_feature_indices())
    own = case.model.get_feature_importance(pool, type="ShapValues", thread_count=1)
    assert_close(gpushap.TreeExplainer(case.model, device="cpu").shap_values(case.rows), own[:, :-1])


def test_covers_of_nested_trees_give_the_mean_over_the_training_rows():
    # CatBoost's own values are no oracle here: on such trees they do not add up to its prediction.
    case = ZOO["catboost_lossguide"]()
    assert_close(gpushap.TreeExplainer(case.model, device="cpu").expected_value, case.raw(case.X).mean())


@pytest.mark.parametrize(
    "labels", [[True, False], ["é", 'a"\\\n', "", " x", "x" * 100], [2**40, -3], ["007", "7"]], ids=str
)
def test_labels_are_hashed_as_the_library_spells_them(labels):
    case = cat(*with_shops(labels, gaps=False), cat_features=["shop"], one_hot_max_size=9)
    assert import_forest(case.model).trees.is_categorical.any()
    assert_predicts_alike(case)
    assert_predicts_alike(case, case.X.assign(shop="never seen"))


def test_an_integer_array_holds_labels():
    X, y = with_shops([30, 10, 20], gaps=False)
    assert_predicts_alike(cat(X.astype(int).to_numpy(), y, cat_features=[1], one_hot_max_size=3))


def test_labels_whose_hashes_collide_each_get_theirs():
    found = hashes(range(150_000))
    assert None not in found
    assert len(set(found)) < len(found)


@pytest.mark.parametrize("cell", [None, 1.5])
def test_what_the_library_refuses_as_a_label_is_refused(cell):
    case = ZOO["catboost_one_hot"]()
    with pytest.raises(gpushap.InputError, match=r"row 1 .*'shop'.*text or a whole number"):
        raw_output(case.model, case.X[:2].assign(shop=np.array(["shop 1", cell], object)))


def test_a_class_without_training_rows_has_no_output():
    X, y = numbers()
    case = cat(X, 2 * classes(y), catboost.CatBoostClassifier, classes_count=6)
    assert import_forest(case.model).classes == (0, 2, 4)
    assert_close(raw_output(case.model, X), case.raw(X)[:, ::2])


def test_trees_of_no_depth_and_of_mixed_depths():
    X, y = numbers()
    model = catboost.sum_models([cat(X, y, depth=depth).model for depth in (0, 2, 7)], [1, 0.3, -2])
    assert_close(raw_output(model, X)[:, 0], model.predict(X))


def test_target_statistics_are_not_a_forest():
    with pytest.raises(NotAForest, match="target statistics"):
        import_forest(cat(*with_shops(shops(9), gaps=False), cat_features=["shop"]).model)


def test_a_model_that_forgot_its_columns_is_not_a_forest():
    X, y = numbers()
    model = cat(np.c_[0 * X, X], y).model
    model.drop_unused_features()
    with pytest.raises(NotAForest, match="drop_unused_features"):
        import_forest(model)
