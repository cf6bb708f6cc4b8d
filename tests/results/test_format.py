import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import gpushap
from gpushap import Explanation, InputError
from gpushap.results import folder as folder_module
from gpushap.results.loading import iter_parts

NAMES = ["a", "b <c>", "d.e"]
FRAME = pd.DataFrame(
    {
        "a": np.arange(10, dtype="float32"),
        "b <c>": pd.Categorical([*"xyzxyzxyz", None], list("zyx")),
        "d.e": pd.array([*range(9), None], "Int64"),
    }
)


def made(outputs=(), matrix=False, inputs=FRAME, extras=False):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(10, *(3,) * (1 + matrix), *outputs)).astype("float32")
    if matrix:
        values = values + values.swapaxes(1, 2)
        values[:, 0, 2] = values[:, 2, 0] = 0
    e = Explanation(
        values=values,
        base_values=rng.normal(size=(10, *outputs)),
        feature_names=NAMES,
        output_names=["no", "yes"] if outputs else None,
        method="kernel",
        device="cpu",
        row_numbers=np.arange(100, 110),
        axes=("row", *("feature",) * (1 + matrix), *("output",) * len(outputs)),
        inputs=inputs,
    )
    if not extras:
        return e
    diagnostics = {"converged": rng.random(10) < 0.5, "order": rng.integers(0, 3, (10, 3, 2))}
    pairs = [("d.e", "a")]
    return replace(e, error_std=abs(values), pairs=pairs, pair_values=values[:, :1], diagnostics=diagnostics)


KINDS = {
    "plain": made(),
    "outputs": made((2,)),
    "matrix": made(matrix=True),
    "matrix of outputs": made((2,), matrix=True),
    "extras": made(extras=True),
    "extras of outputs": made((2,), extras=True),
    "array": made(inputs=np.arange(30.0).reshape(10, 3)),
    "sparse": made(inputs=scipy.sparse.random(10, 3, 0.4, "csr", random_state=0)),
    "no inputs": made(inputs=None),
    "one output": made((2,))[..., "yes"],
}


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    monkeypatch.setattr(folder_module, "_MOST_PART_ROWS", 4)


def assert_same(found, expected):
    for name in ("feature_names", "output_names", "method", "device", "axes", "pairs"):
        assert getattr(found, name) == getattr(expected, name)
    for name in ("values", "base_values", "error_std", "pair_values", "row_numbers"):
        assert_array_equal(getattr(found, name), getattr(expected, name), strict=True)
    np.testing.assert_equal(dict(found.diagnostics), dict(expected.diagnostics))
    if isinstance(expected.inputs, pd.DataFrame):
        wanted = expected.inputs.reset_index(drop=True)
        pd.testing.assert_frame_equal(found.inputs, wanted, check_categorical=bool(len(wanted)))
    elif scipy.sparse.issparse(expected.inputs):
        assert_array_equal(found.inputs.toarray(), expected.inputs.toarray())
    else:
        assert_array_equal(found.inputs, expected.inputs)


@pytest.mark.parametrize("kind", KINDS)
def test_what_is_saved_is_loaded_bit_for_bit(kind, tmp_path):
    e = KINDS[kind]
    e.save(tmp_path)
    assert_same(gpushap.load(tmp_path), e)
    for rows in (slice(3, 9), slice(None, None, -3), [9, 0, 5, 0, -2], []):
        assert_same(gpushap.load(tmp_path, rows), e[rows])
    for start, part in zip((0, 4, 8), iter_parts(tmp_path), strict=True):
        assert_same(part, e[start : start + 4])


@pytest.mark.parametrize("kind", ["outputs", "matrix", "array", "sparse"])
def test_chosen_features_are_loaded_alone(kind, tmp_path):
    e, chosen = KINDS[kind], ["d.e", "b <c>"]
    e.save(tmp_path)
    assert_same(gpushap.load(tmp_path, features=chosen), e[:, *[chosen] * e.axes.count("feature")])


@pytest.mark.parametrize("kind", KINDS)
def test_zero_rows_keep_their_columns(kind, tmp_path):
    KINDS[kind][:0].save(tmp_path)
    assert gpushap.load(tmp_path).shape == (0, *KINDS[kind].shape[1:])
    assert "shap_a" in pd.read_parquet(tmp_path)


def test_pandas_reads_a_line_for_each_row_and_output(tmp_path):
    e = KINDS["outputs"]
    e.save(tmp_path)
    frame = pd.read_parquet(tmp_path)
    assert list(frame) == ["row", "output", "base_value", "prediction", *(f"shap_{name}" for name in NAMES)]
    pd.testing.assert_frame_equal(frame, e.to_frame())
    yes = frame[frame.output == "yes"]
    assert_array_equal(yes.row, np.arange(100, 110))
    assert_array_equal(yes["shap_d.e"], e.values[:, 2, 1])
    assert_allclose(yes.prediction, e.base_values[:, 1] + e.values[..., 1].sum(1), atol=1e-6)


def test_a_matrix_gives_values_and_only_the_pairs_that_interact(tmp_path):
    e = KINDS["matrix"]
    e.save(tmp_path)
    frame = pd.read_parquet(tmp_path)
    assert_allclose(frame.shap_a, e.values[:, 0].sum(1))
    assert_array_equal(frame["interaction_a:b <c>"], e.values[:, 0, 1])
    assert "interaction_a:d.e" not in frame


def test_an_indexed_explanation_regains_its_axes():
    e = KINDS["extras of outputs"]
    assert e[2].to_frame().shap_a.tolist() == e.values[2, 0].tolist()
    assert e[2, "a", "yes"].to_frame().shap_a.tolist() == [e.values[2, 0, 1]]


def test_inputs_of_mixed_types_are_stored_as_text(tmp_path):
    made(inputs=np.array([[1.5, "x", 1], [2, None, "y"]] * 5, object)).save(tmp_path)
    data = gpushap.load(tmp_path).data
    assert data[:2, 0].tolist() == [1.5, 2] and data[:2, 2].tolist() == ["1", "y"]


def test_saving_never_overwrites(tmp_path):
    made().save(tmp_path / "result")
    with pytest.raises(InputError, match="already holds a result"):
        made().save(tmp_path / "result")
    with pytest.raises(InputError, match=r"holds other files \('result'\)"):
        made().save(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["result"]


def edit_manifest(folder, **changes):
    path = folder / "_manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_an_unfinished_result_says_so(tmp_path):
    made().save(tmp_path)
    edit_manifest(tmp_path, complete=False, rows=None, added_by_a_later_release=1)
    (tmp_path / "part-00000002.parquet").unlink()
    with pytest.raises(InputError, match="unfinished, with 8 rows"):
        gpushap.load(tmp_path)
    assert_same(gpushap.load(tmp_path, allow_unfinished=True), made()[:8])


@pytest.mark.parametrize(
    ("harm", "message"),
    [
        (lambda folder: (folder / "part-00000001.parquet").unlink(), "00001.parquet is damaged .*missing"),
        (lambda folder: (folder / "part-00000002.parquet").write_text("PAR1"), "00002.parquet is damaged"),
        (lambda folder: (folder / "_manifest.json").write_text("[]"), "_manifest.json is damaged"),
        (lambda folder: (folder / "_manifest.json").unlink(), "not a gpushap result"),
        (lambda folder: edit_manifest(folder, format_version=2), "upgrade gpushap"),
    ],
)
def test_a_damaged_result_is_refused(harm, message, tmp_path):
    made().save(tmp_path)
    harm(tmp_path)
    with pytest.raises(InputError, match=message):
        gpushap.load(tmp_path)


@pytest.mark.parametrize(
    ("choice", "message"),
    [
        ({"rows": [10]}, "no row 10"),
        ({"rows": 3}, "slice or a list"),
        ({"features": ["z"]}, "no feature 'z'"),
    ],
)
def test_a_bad_choice_is_refused(choice, message, tmp_path):
    made().save(tmp_path)
    with pytest.raises(InputError, match=message):
        gpushap.load(tmp_path, **choice)
