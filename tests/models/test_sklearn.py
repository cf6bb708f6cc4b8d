import numpy as np
import pytest
from sklearn import ensemble, tree

import gpushap
from gpushap.models.importing import NotAForest, import_forest
from tests.models.predicting import assert_predicts_alike, raw_output
from tests.models.zoo import ZOO, numbers, shops, skl, with_shops
from tests.oracles import assert_close

HISTOGRAM = ensemble.HistGradientBoostingRegressor


@pytest.mark.parametrize("kind", [tree.DecisionTreeRegressor, ensemble.GradientBoostingRegressor])
def test_covers_give_the_weighted_mean_over_the_training_rows(kind):
    X, y = numbers()
    model = kind(max_depth=2).fit(X, y, sample_weight=np.exp(X[:, 0]))
    expected = np.average(model.predict(X), weights=np.exp(X[:, 0]))
    assert_close(gpushap.TreeExplainer(model, device="cpu").expected_value, expected)


def test_histogram_covers_give_the_mean_over_the_training_rows():
    case = ZOO["sklearn_histogram_binary"]()
    assert_close(gpushap.TreeExplainer(case.model, device="cpu").expected_value, case.raw(case.X).mean())


@pytest.mark.parametrize("name", ["sklearn_histogram_categories", "sklearn_extra_trees_categories"])
def test_an_unseen_label_counts_as_missing(name):
    case = ZOO[name]()
    assert_predicts_alike(case, case.X.assign(shop=case.X["shop"].cat.rename_categories({"shop 1": "kiosk"})))


@pytest.mark.parametrize("labels", [[True, False], [1.5, 2.5], [2**60 + 1, 2**60, 3]], ids=str)
def test_labels_of_any_type(labels):
    assert_predicts_alike(skl(*with_shops(labels, gaps=False), HISTOGRAM, max_iter=3))


def test_what_the_library_refuses_is_refused():
    with pytest.raises(gpushap.InputError, match="missing"):
        raw_output(ZOO["sklearn_boosting_classes"]().model, [0, np.nan, 0, 0])
    with pytest.raises(gpushap.InputError, match="infinite"):
        raw_output(ZOO["sklearn_tree"]().model, [0, 1e39, 0, 0])


def test_boosting_from_zero():
    assert_predicts_alike(skl(*numbers(), ensemble.GradientBoostingRegressor, n_estimators=2, init="zero"))


def test_boosting_from_another_model_is_not_a_forest():
    case = skl(*numbers(), ensemble.GradientBoostingRegressor, n_estimators=2, init=tree.ExtraTreeRegressor())
    with pytest.raises(NotAForest, match="ExtraTreeRegressor"):
        import_forest(case.model)


def test_none_as_a_label_of_its_own_is_not_a_forest():
    X, y = with_shops(shops(3))
    cells = X.to_numpy(object, na_value=None)
    with pytest.raises(NotAForest, match="None as a category"):
        import_forest(HISTOGRAM(max_iter=2, categorical_features=[1]).fit(cells, y))


def test_importing_is_silent_and_leaves_the_model_as_it_was(capsys):
    model = ensemble.RandomForestRegressor(2, max_depth=2).fit(*numbers()).set_params(verbose=5, n_jobs=2)
    import_forest(model)
    assert (model.verbose, model.n_jobs, *capsys.readouterr()) == (5, 2, "", "")


def test_a_column_beyond_65535_in_a_tree_of_over_32767_nodes():
    X, y = np.arange(20_000.0)[:, None], np.random.default_rng(0).normal(size=20_000)
    large = skl(X, y, tree.ExtraTreeRegressor)
    assert large.model.tree_.node_count > 32_767
    assert_predicts_alike(large)
    wide = np.zeros((4, 70_000), np.float32)
    wide[:, -1] = range(4)
    assert_predicts_alike(skl(wide, y[:4], tree.DecisionTreeRegressor))
