import codecs
import errno
import gzip
import json
import os
import pickle
import sys
import zipfile

import catboost
import joblib
import numpy as np
import pytest
import skops.io
import xgboost
from sklearn import linear_model, pipeline, preprocessing

import gpushap
from gpushap import ModelError
from gpushap.models import file_trial, files
from gpushap.models.file_formats import Format
from gpushap.models.file_trial import attempt
from gpushap.models.files import load_model
from gpushap.models.forest import Forest
from tests.models.predicting import assert_predicts_alike
from tests.models.zoo import ZOO, cat, classes, numbers, shops, with_shops
from tests.oracles import assert_close

WRITERS = {
    "json": lambda model, path: model.save_model(path),
    "ubj": lambda model, path: model.save_model(path),
    "txt": lambda model, path: model.booster_.save_model(path),
    "cbm": lambda model, path: model.save_model(str(path)),
    "cat": lambda model, path: model.save_model(str(path), format="json"),
    "skops": skops.io.dump,
    "pkl": lambda model, path: path.write_bytes(pickle.dumps(model)),
    "joblib": lambda model, path: joblib.dump(model, path, compress=3),
}
FILES = [
    ("xgboost_categories", "json"),
    ("xgboost_stopped_early", "ubj"),
    ("xgboost_booster_stopped_early", "json"),
    ("lightgbm_integer_labels", "txt"),
    ("lightgbm_multiclass", "txt"),
    ("catboost_depthwise_one_hot_classes", "cbm"),
    ("catboost_poisson", "cbm"),
    ("catboost_binary", "cat"),
    ("sklearn_forest_binary", "skops"),
    ("sklearn_histogram_categories", "skops"),
    ("xgboost_missing_marker", "pkl"),
    ("sklearn_forest", "joblib"),
]


@pytest.fixture
def saved(tmp_path):
    """Saves a model under a name that does not give its format away."""

    def save(model, kind):
        WRITERS[kind](model, path := tmp_path / f"model.{kind}")
        return path.replace(tmp_path / "modèle")

    return save


@pytest.fixture
def in_process(monkeypatch):
    """Spares starting a process, for files that cannot crash this one."""
    monkeypatch.setattr(files, "_trial", file_trial.attempt)


@pytest.mark.parametrize(("name", "kind"), FILES)
def test_a_file_predicts_as_the_model_that_wrote_it(name, kind, saved, in_process):
    case = ZOO[name]()
    forest = load_model(saved(case.model, kind), allow_pickle=kind in ("pkl", "joblib"))
    assert_predicts_alike(case, model=forest)
    assert forest.link == file_trial.import_forest(case.model).link


@pytest.mark.parametrize(("name", "kind"), [FILES[0], FILES[3], FILES[7]])
def test_a_text_file_may_come_from_windows(name, kind, saved, in_process):
    case = ZOO[name]()
    path = saved(case.model, kind)
    path.write_bytes(codecs.BOM_UTF8 + b"\r\n" + path.read_bytes().replace(b"\n", b" \r\n") + b"\r\n\r\n")
    assert_predicts_alike(case, model=load_model(path))


def test_escapes_in_an_xgboost_file_are_read(saved, in_process):
    path = saved(ZOO["xgboost_regressor"]().model, "json")
    path.write_bytes(path.read_bytes().replace(b'"age"', rb'"\u00e2ge"'))
    assert load_model(path).schema.names[0] == "âge"


def test_a_quoted_number_in_a_catboost_file_is_refused(saved, in_process):
    path = saved(ZOO["catboost_regressor"]().model, "cat")
    document = json.loads(path.read_bytes())
    document["oblivious_trees"][0]["leaf_values"][0] = "1.5"
    path.write_text(json.dumps(document))
    with pytest.raises(ModelError, match=r'"1\.5" is in quotes'):
        load_model(path)


def test_a_forest_comes_back_from_the_trial_process(saved):
    case = ZOO["xgboost_categories"]()
    forest = load_model(saved(case.model, "ubj"))
    assert isinstance(forest, Forest)
    assert not forest.trees.left.flags.writeable
    assert_predicts_alike(case, model=forest)


def test_a_model_that_is_not_a_forest_comes_back_whole(saved, in_process):
    X, y = with_shops(shops(9), gaps=False)
    model = cat(X, classes(y), catboost.CatBoostClassifier, cat_features=["shop"]).model
    for kind in ("cbm", "cat"):
        assert_close(load_model(saved(model, kind)).predict_proba(X), model.predict_proba(X))
    X, y = numbers()
    model = linear_model.Ridge().fit(X, y)
    assert_close(load_model(saved(model, "skops")).predict(X), model.predict(X))


class Calls:
    """Loading its pickle calls a function."""

    def __init__(self, function, *arguments):
        self.call = function, arguments

    def __reduce__(self):
        return self.call


@pytest.mark.parametrize("kind", ["pkl", "joblib"])
def test_a_pickle_is_not_opened_without_the_flag(kind, saved, tmp_path):
    with pytest.raises(ModelError, match="--allow-pickle"):
        load_model(saved(Calls(os.mkdir, str(tmp_path / "ran")), kind))
    assert not (tmp_path / "ran").exists()


def test_a_pickle_of_something_else_is_named(saved, in_process):
    with pytest.raises(ModelError, match="holds a dict"):
        load_model(saved({"model": 1}, "pkl"), allow_pickle=True)


@pytest.mark.parametrize("name", ["sklearn_tree", "xgboost_regressor"])
def test_types_that_skops_distrusts_need_the_flag(name, saved, in_process):
    if name == "sklearn_tree":
        pytest.importorskip("skops", "0.16", reason="earlier releases may trust trees")
    model = pipeline.make_pipeline(preprocessing.StandardScaler(), ZOO[name]().model)
    path = saved(model, "skops")
    with pytest.raises(ModelError, match=r"does not trust \((sklearn.tree|xgboost).*--allow-pickle"):
        load_model(path)
    assert isinstance(load_model(path, allow_pickle=True), pipeline.Pipeline)


@pytest.mark.parametrize(
    ("name", "content", "fault"),
    [
        ("m.json", b"", "empty"),
        ("m.json", b"a,b\n1,2\n", "not a model file"),
        ("m.json", b'{"tree_info": []}', "dump_model"),
        ("m.json", b"[" * 100_000, "not valid JSON"),
        ("m.json.gz", gzip.compress(b"{}"), "unpack it"),
        ("m.cbm", b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        ("m.bin", b"binf\0\0\0", "old binary format"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_wrong_file_is_named_with_its_fault(name, content, fault, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ModelError, match=f"{name}: .*{fault}"):
        load_model(tmp_path / name)


def test_a_folder_a_missing_file_and_another_archive(tmp_path, in_process):
    zipfile.ZipFile(tmp_path / "other.zip", "w").writestr("data.csv", "a,b")
    for name, fault in [("", "not a file"), ("gone", "no such file"), ("other.zip", "not a skops file")]:
        with pytest.raises(ModelError, match=fault):
            load_model(tmp_path / name)


@pytest.mark.parametrize(("name", "kind"), [FILES[i] for i in (0, 3, 5, 7, 8, 11)])
def test_a_file_cut_short_is_refused(name, kind, saved, in_process):
    path = saved(ZOO[name]().model, kind)
    whole = path.read_bytes()
    for size in (len(whole) // 9, len(whole) // 2, len(whole) - 30):
        path.write_bytes(whole[:size])
        with pytest.raises(ModelError, match="cut short"):
            load_model(path, allow_pickle=True)


def test_a_child_outside_its_tree_is_an_error_not_a_crash(saved):
    path = saved(ZOO["xgboost_regressor"]().model, "json")
    document = json.loads(path.read_bytes())
    document["learner"]["gradient_booster"]["model"]["trees"][0]["left_children"][0] = 2**30
    path.write_text(json.dumps(document))
    with pytest.raises(ModelError, match=r"damaged|malformed"):
        load_model(path)


def test_a_reader_that_dies_is_reported(saved):
    with pytest.raises(ModelError, match=r"crashed \(exit status 3\)"):
        load_model(saved(Calls(os._exit, 3), "pkl"), allow_pickle=True)


def test_a_reader_that_takes_too_long_is_stopped(saved, monkeypatch):
    monkeypatch.setattr(files, "_SECONDS", 0)
    with pytest.raises(ModelError, match="was not read in 0 s"):
        load_model(saved({}, "pkl"), allow_pickle=True)


def test_a_missing_library_is_named(saved, in_process, monkeypatch):
    path = saved(ZOO["lightgbm_multiclass"]().model, "txt")
    monkeypatch.setitem(sys.modules, "lightgbm", None)
    with pytest.raises(ModelError, match=r"install gpushap\[lightgbm\]"):
        load_model(path)


def test_the_missing_value_of_an_xgboost_1_wrapper_is_kept(tmp_path):
    rows = np.random.default_rng(0).integers(-1, 5, (200, 2)).astype(float)
    model = xgboost.XGBRegressor(n_estimators=3, missing=-1).fit(rows, 9 * (rows[:, 0] == -1) + rows[:, 0])
    document = json.loads(model.get_booster().save_raw("json"))
    document["learner"]["attributes"]["scikit_learn"] = json.dumps(
        {"missing": -1, "_estimator_type": "regressor"}
    )
    (tmp_path / "old.json").write_text(json.dumps(document))
    np.testing.assert_allclose(
        load_model(tmp_path / "old.json").raw_output(rows)[:, 0], model.predict(rows), atol=1e-5
    )


def test_xgboosts_old_binary_format_is_known_without_its_mark(tmp_path):
    named = b"".join(len(name).to_bytes(8, "little") + name for name in (b"reg:squarederror", b"gbtree"))
    (tmp_path / "model.bin").write_bytes(np.float32(0.5).tobytes() + bytes(132) + named + bytes(200))
    with pytest.raises(ModelError, match="old binary format"):
        load_model(tmp_path / "model.bin")


def test_a_full_disk_is_not_blamed_on_the_model(tmp_path):
    def read(path):
        raise RuntimeError(f"util/file.cpp:9: (Error 28: {os.strerror(errno.ENOSPC)}) cannot write")

    outcome = attempt(tmp_path, Format("CatBoost", "catboost", read), False)
    assert type(outcome) is OSError and "damaged" not in str(outcome)


@pytest.mark.parametrize(
    "take",
    [
        gpushap.explain,
        gpushap.TreeExplainer,
        gpushap.KernelExplainer,
        gpushap.LinearExplainer,
        gpushap.h_statistic,
    ],
)
def test_a_path_in_place_of_a_model_is_called_that(take):
    with pytest.raises(ModelError, match=r"'model\.json' is a path, not a model"):
        take("model.json", np.ones((3, 2)))
