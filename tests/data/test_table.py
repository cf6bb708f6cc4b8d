import pickle
import tracemalloc
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal

from gpushap import InputError
from gpushap.data.schema import Categories, Schema
from gpushap.data.table import as_table

ABC = Schema(3, ("a", "b", "c"))
ROWS = np.array([[1, 0.1, 0], [2, np.nan, 1], [3, -7.5, 1], [4, 1e-3, 0]])
FRAME = pd.DataFrame(ROWS, columns=list("abc"))
SHOP = Schema(2, ("x", "shop"), categories={1: Categories(("north", "south", "east"))})
FORMS = {
    "array": lambda: ROWS,
    "fortran": lambda: np.asfortranarray(ROWS),
    "big-endian": lambda: ROWS.astype(">f8"),
    "objects": lambda: np.where(np.isnan(ROWS), None, ROWS),
    "masked": lambda: np.ma.masked_equal(np.nan_to_num(ROWS, nan=99), 99),
    "lists": ROWS.tolist,
    "records": lambda: FRAME.to_records(index=False),
    "dict": lambda: FRAME.to_dict("list"),
    "pandas": lambda: FRAME,
    "unnamed": lambda: pd.DataFrame(ROWS),
    "reordered": lambda: FRAME[["c", "a", "b"]],
    "mixed": lambda: FRAME.astype({"a": "int8", "c": bool}),
    "nullable": lambda: FRAME.astype({"a": "Int64", "b": "Float64", "c": "boolean"})[["b", "c", "a"]],
    "arrow-backed": lambda: FRAME.convert_dtypes(dtype_backend="pyarrow"),
    "numeric categories": lambda: FRAME.astype("category"),
    "decimals": lambda: FRAME.assign(a=[Decimal(i) for i in range(1, 5)]),
    "sparse columns": lambda: FRAME.astype(pd.SparseDtype(float, 0)),
    "polars": lambda: pl.from_pandas(FRAME[["b", "a", "c"]]),
    "arrow": lambda: pa.Table.from_pandas(FRAME.set_axis([9, 4, 7, 1])),
    "arrow batch": lambda: pa.RecordBatch.from_pandas(FRAME),
    "csr": lambda: scipy.sparse.csr_matrix(ROWS),
    "dok": lambda: scipy.sparse.dok_array(ROWS),
    "coo": lambda: scipy.sparse.coo_array(ROWS),
}


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_table_gives_the_same_matrix(form, dtype):
    table = as_table(FORMS[form](), Schema(3, ABC.names, dtype))
    assert (table.n_rows, table.single, table.inputs.shape) == (4, False, (4, 3))
    assert [ABC.names[j] for j in table.order] == list(table.names)
    assert_array_equal(table.matrix(), ROWS.astype(dtype), strict=True)
    assert_array_equal(table.matrix(1, 3), ROWS[1:3].astype(dtype))
    assert table.matrix(4, 9).shape == (0, 3)


@pytest.mark.parametrize(
    "row",
    [
        ROWS[2],
        list(ROWS[2]),
        FRAME.iloc[2][::-1],
        dict(FRAME.iloc[2]),
        FORMS["nullable"]().iloc[2],
        scipy.sparse.coo_array(ROWS[2]),
    ],
)
def test_one_row_is_a_table_marked_single(row):
    table = as_table(row, ABC)
    assert table.single and table.inputs.shape == (1, 3)
    assert_array_equal(table.matrix(), ROWS[2:3])


@pytest.mark.parametrize("wrap", [np.asarray, lambda X: pd.DataFrame(X, columns=ABC.names, copy=False)])
def test_plain_floats_are_not_copied(wrap):
    X = ROWS.astype(np.float32)
    assert np.shares_memory(as_table(wrap(X), ABC).matrix(1, 3), X)


@pytest.mark.parametrize("X", [ROWS[:0], FRAME[:0], pd.DataFrame(columns=ABC.names), FORMS["csr"]()[:0]])
def test_zero_rows_give_an_empty_matrix(X):
    assert as_table(X, ABC).matrix().shape == (0, 3)


LABELS = ["east", None, "north", "west"]


@pytest.mark.parametrize(
    "X",
    [
        pd.DataFrame({"shop": pd.Categorical(LABELS, ["west", "unused", "north", "east"]), "x": 1}),
        pd.DataFrame({"x": 1, "shop": LABELS}),
        pl.DataFrame({"x": 1, "shop": pl.Series(LABELS, dtype=pl.Categorical)}),
        pl.DataFrame({"x": 1, "shop": pl.Series(LABELS, dtype=pl.Enum(["west", "north", "east"]))}),
        pa.table({"x": [1] * 4, "shop": pa.array(LABELS).dictionary_encode()}),
        [[1, label] for label in LABELS],
    ],
)
def test_categories_are_matched_by_label(X):
    assert_array_equal(as_table(X, SHOP).matrix()[:, 1], [2, np.nan, 0, np.nan])


def test_an_unseen_label_follows_the_models_rule():
    X = pd.DataFrame({"s": ["a", None, "z"]})
    other, error = (Schema(1, categories={0: Categories(("a", "b"), rule)}) for rule in ("other", "error"))
    assert_array_equal(as_table(X, other).matrix()[:, 0], [0, np.nan, 2])
    with pytest.raises(InputError, match=r"row 2 .*'s': 'z' is not one of"):
        as_table(X, error)


@pytest.mark.parametrize(
    ("labels", "cells", "codes"),
    [
        ((30, 10), [10.0, 30.0], [1, 0]),
        ((30, 10), ["10", "30.0"], [1, 0]),
        (("30", "10"), [10, 30], [1, 0]),
        (("07", "7"), ["7", "007"], [1, np.nan]),
        ((False, True), ["TRUE", "false"], [1, 0]),
    ],
)
def test_a_label_may_be_spelled_as_a_number_or_a_text(labels, cells, codes):
    table = as_table(pd.DataFrame({"s": cells}), Schema(1, categories={0: Categories(labels)}))
    assert_array_equal(table.matrix()[:, 0], codes)


@pytest.mark.parametrize("wrap", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize(("holds_labels", "expected"), [(True, [1, 0]), (False, [1, 5])])
def test_an_array_holds_codes_unless_the_model_takes_labels(wrap, holds_labels, expected):
    schema = Schema(1, categories={0: Categories((5, 1), arrays_hold_labels=holds_labels)})
    X = np.array([[1.0], [5.0]])
    assert_array_equal(as_table(wrap(X), schema).matrix()[:, 0], expected)
    assert_array_equal(X, [[1], [5]])


def test_absent_sparse_entries_are_missing_but_stored_zeros_are_not():
    X = scipy.sparse.csr_matrix(([0.0, 1.0, 2.0], [0, 2, 2], [0, 3]), (1, 3))
    assert_array_equal(as_table(X, Schema(3, absent_is_missing=True)).matrix(), [[0, np.nan, 3]])


def test_a_sparse_matrix_is_never_dense_as_a_whole():
    X = scipy.sparse.eye(20_000, format="csr")
    tracemalloc.start()
    block = as_table(X, Schema(20_000)).matrix(5, 15)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert block[0, 5] == 1 and peak < 10e6


def test_spaces_match_a_library_that_stores_underscores():
    schema = Schema(2, ("a_b", "c"), underscores_for_spaces=True)
    table = as_table(pd.DataFrame({"c": [1], "a b": [2]}), schema)
    assert table.names == ("c", "a b") and table.matrix().tolist() == [[2, 1]]


@pytest.mark.parametrize(
    ("X", "schema", "message"),
    [
        (FRAME[["a", "c"]], ABC, "missing the model's column 'b'"),
        (FRAME.assign(id=1), ABC, "surplus column 'id'"),
        (FRAME[["a", "b", "b"]], ABC, "more than one column named 'b'"),
        (ROWS[:, :2], ABC, "2 columns, but the model takes 3"),
        (ROWS[:, 0], ABC, "read as one row"),
        (ROWS[None], ABC, r"shape \(1, 4, 3\)"),
        (FRAME.assign(b=[1, 2, "n/a", 4]), ABC, r"row 2 .*column 'b': 'n/a' is not a number"),
        (FRAME.assign(b=pd.Timestamp(0)), ABC, "'b' has the type datetime"),
        (FRAME.assign(b=[[1]] * 4), ABC, "'b' holds lists"),
        (ROWS.astype(complex), ABC, "complex"),
        ([[1, 2, 3], [1]], ABC, "cannot read this list"),
        ("data.csv", ABC, "cannot read this str"),
        (pl.from_pandas(FRAME).lazy(), ABC, "collect"),
        (pd.DataFrame({"x": [1], "shop": [2]}), SHOP, "labels, not codes"),
        (FRAME[["b", "c", "a"]], Schema(3, ABC.names, allows_nan=False), r"row 1 .*'b'.*missing"),
        ([[0], [1e39]], Schema(1, dtype="float32", allows_infinity=False), r"row 1 .*'Feature 0'.*infinite"),
        (scipy.sparse.csr_matrix(([1.0], [7], [0, 1]), (1, 3)), ABC, "malformed"),
    ],
)
def test_bad_input_is_refused_with_its_cause(X, schema, message):
    with pytest.raises(InputError, match=message) as caught:
        as_table(X, schema).matrix()
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)
