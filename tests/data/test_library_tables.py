import catboost
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import xgboost

import gpushap
from gpushap import InputError
from gpushap.data import library_tables
from tests.models.wrapped import GAPS, SHOPS, X, Y, cat, xgb
from tests.oracles import assert_close


def test_a_dmatrix_keeps_its_names_labels_missing_values_and_margin():
    model = xgb(enable_categorical=True).fit(SHOPS, Y)
    rows = SHOPS.assign(debt=GAPS.debt, tenure=SHOPS.tenure.cat.reorder_categories(list("zyxwv")))[:50]
    matrix = xgboost.DMatrix(rows, enable_categorical=True, base_margin=X.age[:50])
    e, theirs = gpushap.explain(model, matrix), model.get_booster().predict(matrix, pred_contribs=True)
    assert_close(np.c_[e.values, e.base_values], theirs)
    assert list(e.data[:, 3]) == list(rows.tenure)
    with pytest.raises(InputError, match="offset of its own"):
        gpushap.explain(model, matrix, offset=np.zeros(50))
    with pytest.raises(InputError, match="has an offset"):
        gpushap.explain(model, rows, matrix)


@pytest.mark.parametrize("cells", [0, 1 << 24])
def test_what_a_dmatrix_leaves_out_is_missing(cells, monkeypatch):
    monkeypatch.setattr(library_tables, "_DENSE_CELLS", cells)
    rows = scipy.sparse.csr_matrix(X.where(X > 1, 0))
    model, matrix = xgb().fit(rows, Y), xgboost.DMatrix(rows)
    assert_close(
        gpushap.explain(model, matrix).values, model.get_booster().predict(matrix, pred_contribs=True)[:, :-1]
    )


def test_a_pool_serves_as_rows_and_as_a_background():
    model, rows = cat().fit(GAPS, Y), GAPS[:9].iloc[:, ::-1]
    e = gpushap.explain(model, catboost.Pool(rows, baseline=np.arange(9.0)), catboost.Pool(GAPS))
    assert_close(e.values, gpushap.explain(model, rows, GAPS).values)
    assert_close(e.values.sum(axis=1) + e.base_values, model.predict(rows) + np.arange(9))


@pytest.mark.parametrize("options", [{}, {"one_hot_max_size": 9}])
def test_a_pool_with_categories_is_explained(options):
    model, pool = (
        cat(**options).fit(SHOPS, Y, cat_features=["tenure"]),
        catboost.Pool(SHOPS, None, ["tenure"]),
    )
    e = gpushap.explain(model, pool)
    assert_close(np.c_[e.values, e.base_values], model.get_feature_importance(pool, "ShapValues"))


def test_a_table_that_has_lost_its_values_is_refused():
    with pytest.raises(InputError, match="only bins"):
        gpushap.explain(xgb().fit(X, Y), xgboost.QuantileDMatrix(X))
    (pool := catboost.Pool(pd.DataFrame(X), Y)).quantize()
    with pytest.raises(InputError, match="quantized"):
        gpushap.explain(cat().fit(X, Y), pool, X)
