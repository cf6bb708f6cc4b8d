"""An option means the same, and is checked the same, through every public entry.

The model, the background and the rows each have their columns in another order.
"""

import pickle
import warnings
from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import gpushap
from gpushap import InputError, ModelError
from tests import oracles

NAMES, LABELS = ["age", "debt", "income", "tenure"], ["A", "D", "I", "T"]
X = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 4)), columns=NAMES)
Y = 3 * X.age + 2 * (X.debt > 0) * X.income - X.tenure * (1 + np.prod(np.sign(X.iloc[:, :2]), axis=1))
ROWS, BACKGROUND = X[:3][["tenure", "income", "age", "debt"]], X[10:30][["debt", "tenure", "income", "age"]]
boosted = partial(GradientBoostingRegressor, n_estimators=12, random_state=0)
TREES, LINE = boosted().fit(X, Y), Ridge().fit(X, Y)
PIPELINE = make_pipeline(StandardScaler(), boosted()).fit(X, Y)
WRAPPED = make_pipeline(StandardScaler(), Ridge()).fit(X, Y)  # which is called as any model is

# Each way to exact Shapley values: the model, its explainer, and the order in which it reads a position.
EXACT = {
    "tree": (TREES, gpushap.TreeExplainer, ROWS),
    "pipeline": (PIPELINE, gpushap.TreeExplainer, X),
    "linear": (LINE, gpushap.LinearExplainer, BACKGROUND),
    "exact": (TREES, gpushap.ExactExplainer, BACKGROUND),
    "called": (PIPELINE, gpushap.ExactExplainer, BACKGROUND),
    "kernel": (TREES, gpushap.KernelExplainer, BACKGROUND),
    "permutation": (WRAPPED, gpushap.PermutationExplainer, BACKGROUND),
    "break-down": (LINE, gpushap.BreakDownExplainer, BACKGROUND),
    "lime": (TREES, partial(gpushap.LimeExplainer, kernel="shapley"), BACKGROUND),
}
CALL_OPTIONS = ("first_row", "check_additivity", "interactions")


def by_class(model, kind, **options):
    call = {name: options.pop(name) for name in CALL_OPTIONS if name in options}
    return pickle.loads(pickle.dumps(kind(model, BACKGROUND, **options)))(ROWS, **call)


def by_job(model, folder, **options):
    ROWS.to_parquet(folder / "rows.parquet")
    gpushap.explain_file(
        model, folder / "rows.parquet", folder / "out", BACKGROUND, progress=False, **options
    )
    return gpushap.load(folder / "out")


AUTOMATIC = {"tree": TREES, "pipeline": PIPELINE, "linear": LINE, "called": WRAPPED}
WAYS = [*EXACT, *(f"{verb} {name}" for verb in ("explain", "job") for name in AUTOMATIC)]


@pytest.fixture(params=WAYS)
def way(request, tmp_path):
    """The model, and a function from options to its Explanation."""
    verb, _, name = request.param.rpartition(" ")
    if not verb:
        return EXACT[name][0], partial(by_class, *EXACT[name][:2])
    model = AUTOMATIC[name]
    return model, partial(by_job, model, tmp_path) if verb == "job" else partial(
        gpushap.explain, model, ROWS, BACKGROUND
    )


def truth(model, players, index=oracles.shapley_values):
    """Brute force through the model's own predict. `players` lists each one's features."""
    owner = [next(p for p, own in enumerate(players) if name in own) for name in NAMES]
    return index(oracles.marginal_worth(model.predict, ROWS[NAMES], BACKGROUND[NAMES], None, owner))


ALONE, JOINED = [[name] for name in NAMES], [["age", "debt"], ["income"], ["tenure"]]
GOOD = {  # the options, which are made anew since some are iterators, and the players' labels and features
    "nothing": (dict, NAMES, ALONE),
    "names": (lambda: {"feature_names": LABELS}, LABELS, ALONE),
    "names from an iterator": (lambda: {"feature_names": iter(LABELS)}, LABELS, ALONE),
    "names from an Index": (lambda: {"feature_names": pd.Index(LABELS)}, LABELS, ALONE),
    "groups": (lambda: {"groups": [["age", "debt"]]}, ["age + debt", *NAMES[2:]], JOINED),
    "groups from iterators": (
        lambda: {"groups": iter([iter(NAMES[:2])])},
        ["age + debt", *NAMES[2:]],
        JOINED,
    ),
    "groups from an array": (lambda: {"groups": np.array([NAMES[:2]])}, ["age + debt", *NAMES[2:]], JOINED),
    "labelled groups of labels": (
        lambda: {"groups": {"G": {"D", "A"}}, "feature_names": LABELS},
        ["G", "I", "T"],
        JOINED,
    ),
    "auto": (lambda: {"model_output": "auto", "check_additivity": False}, NAMES, ALONE),
    "raw, checked": (lambda: {"model_output": "raw", "check_additivity": np.True_}, NAMES, ALONE),
}
BAD = [
    *({"feature_names": names} for names in ("ADIT", ["A", "A", "I", "T"], LABELS[:3], set(LABELS), 4)),
    {"feature_names": dict(zip(NAMES, LABELS, strict=True))},
    *({"groups": groups} for groups in ("age", ["age", "debt"], [[]], 3)),
    *({"n_jobs": count} for count in (0, 1.5, True)),
    {"model_output": "margin"},
    {"device": "gpu"},
    {"precision": "float16"},
]
BAD_GROUPS = [
    ([["age", "wage"]], "no feature 'wage'"),
    ([[0, 4]], "no feature 4"),
    ([["age", "debt"], ["debt"]], "overlap"),
    ({"income": ["age", "debt"]}, "'income' is also"),
]
OTHERS = {
    "sampling": partial(by_class, TREES, gpushap.SamplingExplainer),
    "binned lime": partial(by_class, TREES, gpushap.LimeExplainer),
    "anchor": partial(by_class, lambda rows: rows.age > 0, gpushap.AnchorExplainer),
    "relations": partial(gpushap.feature_relations, TREES, ROWS),
    "h": partial(gpushap.h_statistic, TREES, BACKGROUND),
    "permutation importance": partial(gpushap.permutation_importance, TREES, BACKGROUND, Y[10:30]),
    "dependence": partial(gpushap.partial_dependence, TREES, BACKGROUND),
    "ale": partial(gpushap.ale, TREES, BACKGROUND, 2),
    "surrogate": partial(gpushap.surrogate_tree, TREES, BACKGROUND),
}


@pytest.mark.parametrize("option", GOOD)
def test_a_good_option_gives_the_same_labelled_values(way, option):
    (model, explain), (options, labels, players) = way, GOOD[option]
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*position")
        e = explain(**options())
    assert sorted(e.feature_names) == sorted(labels)
    np.testing.assert_allclose(e[:, labels].values, truth(model, players), atol=1e-5)


@pytest.mark.parametrize(
    "options", [*BAD, {"check_additivity": "yes"}], ids=lambda options: next(iter(options))
)
def test_a_bad_option_is_refused_by_name(way, options):
    with pytest.raises(InputError, match=next(iter(options)).removesuffix("s")):
        way[1](**options)


@pytest.mark.parametrize("options", BAD, ids=lambda options: next(iter(options)))
@pytest.mark.parametrize("entry", OTHERS)
def test_the_other_methods_refuse_it_too(entry, options):
    with pytest.raises(InputError, match=next(iter(options)).removesuffix("s")):
        OTHERS[entry](**options)


@pytest.mark.filterwarnings("ignore:position")
@pytest.mark.parametrize(("groups", "message"), BAD_GROUPS)
def test_groups_that_do_not_fit_the_features_are_refused(way, groups, message):
    with pytest.raises(InputError, match=message):
        way[1](groups=groups)


@pytest.mark.parametrize("name", EXACT)
def test_rows_are_numbered_from_first_row_and_keep_their_columns_order(name):
    e = by_class(*EXACT[name][:2], first_row=7)
    assert e.row_numbers.tolist() == [7, 8, 9] and e.feature_names == list(ROWS)
    for bad in (-5, 1.5, "0"):
        with pytest.raises(InputError, match="first_row"):
            by_class(*EXACT[name][:2], first_row=bad)


@pytest.mark.parametrize("name", EXACT)
def test_a_position_keeps_its_reading_and_warns_only_if_the_orders_differ(name):
    model, kind, counted = EXACT[name]
    with pytest.warns(UserWarning, match="position") as caught:
        e = by_class(model, kind, groups=[[0, 1]])
    assert " + ".join(counted.columns[:2]) in e.feature_names and caught[0].filename == __file__
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*position")
        assert kind(model, X[10:30], groups=[[0, 1]])(X[:2]).feature_names[0] == "age + debt"


@pytest.mark.parametrize("name", ["tree", "pipeline", "exact", "called"])
def test_pairs_are_chosen_alike(name):
    model, kind, _ = EXACT[name]
    matrices = truth(model, ALONE, oracles.interaction_values)
    e = by_class(model, kind, interactions=iter([("income", "debt")]), check_additivity=True)
    np.testing.assert_allclose(e.pair_values[:, 0], matrices[:, 1, 2], atol=1e-5)
    np.testing.assert_allclose(e[:, NAMES].values, matrices.sum(axis=2), atol=1e-5)
    strongest = np.unravel_index(np.triu(abs(matrices).sum(axis=0), 1).argmax(), (4, 4))
    assert set(by_class(model, kind, interactions=1).pairs[0]) == {NAMES[j] for j in strongest}
    with pytest.warns(UserWarning, match="position"):
        assert by_class(model, kind, interactions=[(0, 1)]).pairs == [("tenure", "income")]
    for bad in (0, "age", [("age",)], [("age", "age")]):
        with pytest.raises(InputError, match="pair"):
            by_class(model, kind, interactions=bad)


@pytest.mark.filterwarnings("ignore:X has feature names")
@pytest.mark.parametrize("name", EXACT)
def test_a_model_without_names_takes_the_backgrounds(name):
    named, kind, _ = EXACT[name]
    e = kind(clone(named).fit(X.to_numpy(), Y), BACKGROUND[NAMES], groups=[["age", "debt"]])(ROWS)
    np.testing.assert_allclose(e[:, ["age + debt", *NAMES[2:]]].values, truth(named, JOINED), atol=1e-5)


@pytest.mark.parametrize("kind", [gpushap.TreeExplainer, gpushap.ExactExplainer])
def test_integer_labels_bind_only_rows_that_have_them_too(kind):
    explainer = kind(boosted().fit(X.to_numpy(), Y), pd.DataFrame(BACKGROUND[NAMES].to_numpy()))
    numbered, expected = pd.DataFrame(ROWS[NAMES].to_numpy()), truth(TREES, ALONE)
    np.testing.assert_allclose(explainer(numbered[[2, 0, 3, 1]])[:, list("0123")].values, expected, atol=1e-5)
    np.testing.assert_allclose(explainer(ROWS[NAMES]).values, expected, atol=1e-5)


@pytest.mark.parametrize("model", [TREES, WRAPPED])
def test_effects_label_features_in_the_models_order(model):
    shuffled, named = X[list(BACKGROUND)], {"feature_names": LABELS}
    for study, field in ((gpushap.partial_dependence, "average"), (gpushap.ale, "effect")):
        ours, plain = study(model, shuffled, "A", **named), study(model, X, "age")
        np.testing.assert_allclose(getattr(ours, field), getattr(plain, field), atol=1e-9)
        with pytest.warns(UserWarning, match="position"):
            assert study(model, shuffled, 0).features == ("debt",)
    assert gpushap.permutation_importance(model, shuffled, Y, **named).importance.index[0] == "A"
    assert "A" in gpushap.surrogate_tree(model, shuffled, max_depth=1, **named).rules.to_string()
    with pytest.warns(UserWarning, match="position"):
        assert gpushap.h_statistic(model, shuffled[:20], [0], **named).overall.index[0] == "D"


def test_a_number_that_is_also_another_columns_label_warns():
    numbered = X.set_axis([3, 2, 1, 0], axis=1)
    with pytest.warns(UserWarning, match="read as a position"):
        assert gpushap.partial_dependence(lambda rows: rows[0], numbered, 3).features == ("0",)
    e = gpushap.explain(lambda rows: rows[0], numbered[:2], numbered[:5])
    with pytest.warns(UserWarning, match="read as a position"):
        assert e[:, [3]].feature_names == ["0"]


ROW_WISE = {
    "y": lambda rows, y: gpushap.explain(TREES, rows, BACKGROUND, model_output="log_loss", y=y).values,
    "offset": lambda rows, offset: gpushap.explain(TREES, rows, offset=offset).base_values,
    "weights": lambda rows, w: gpushap.explain(TREES, ROWS, gpushap.Background(rows, w.abs())).values,
    "weights of a called model": lambda rows, w: (
        gpushap.explain(WRAPPED, ROWS, gpushap.Background(rows, w.abs())).values
    ),
    "y of an effect": lambda rows, y: gpushap.permutation_importance(TREES, rows, y).baseline,
}


@pytest.mark.parametrize("name", ROW_WISE)
def test_a_series_goes_with_the_rows_of_its_index(name):
    use, rows, series = ROW_WISE[name], X[40:60], Y[40:60]
    expected = use(rows, series)
    np.testing.assert_array_equal(use(rows, series[::-1]), expected)
    np.testing.assert_array_equal(use(rows, series.reset_index(drop=True)), expected)
    with pytest.warns(UserWarning, match="matched by position"):
        unclear = use(rows.reset_index(drop=True), series.set_axis(range(19, -1, -1)))
    np.testing.assert_array_equal(unclear, expected)


def test_check_additivity_catches_values_that_do_not_add_up(monkeypatch):
    def moody(rows):
        return rows.age + len(rows)

    with pytest.raises(ModelError, match=r"row 5 .* add up to"):
        gpushap.explain(moody, ROWS, BACKGROUND, check_additivity=True, first_row=5)
    explainer, solver = gpushap.TreeExplainer(TREES), type(gpushap.TreeExplainer(TREES)._route)
    solve = solver.solve
    monkeypatch.setattr(
        solver, "solve", lambda *given: (found := solve(*given))._replace(values=2 * found.values)
    )
    with pytest.raises(ModelError, match="add up to"):
        explainer.shap_values(ROWS, check_additivity=True)
    with pytest.raises(InputError, match="check_additivity"):
        gpushap.LimeExplainer(TREES, BACKGROUND)(ROWS, check_additivity=True)
