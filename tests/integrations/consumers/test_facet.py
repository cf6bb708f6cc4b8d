import re
from pathlib import Path

import pytest
from facet.data import Sample
from facet.explanation import ExactExplainerFactory, KernelExplainerFactory
from facet.explanation import TreeExplainerFactory as ShapsFactory
from facet.inspection import LearnerInspector, NativeLearnerInspector
from sklearndf.pipeline import RegressorPipelineDF
from sklearndf.regression import RandomForestRegressorDF

from gpushap.integrations.facet import TreeExplainerFactory
from tests.integrations.samples import TARGETS, TASKS, X, assert_alike, assert_unchanged, fitted, served


def inspected(model, task, rows=40, inspector=NativeLearnerInspector, **options):
    table = (X[:rows] + 1e-4).assign(y=TARGETS[task])  # off the thresholds, where shap can go astray
    fit = inspector(model, **options).fit(Sample(table, target_name="y"))
    results = [fit.shap_values(), fit.feature_association_matrix()]
    if options.get("shap_interaction", True):
        results += [fit.shap_interaction_values(), fit.feature_synergy_matrix()]
        results += [fit.feature_redundancy_matrix()]
    return [
        [getattr(part, "values", part) for part in each] if isinstance(each, list) else each.values
        for each in results
    ]


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("library", ["forest", "lightgbm"])
def test_the_factory_and_the_patch_give_what_shap_gives(library, task):
    model = fitted(library, task)
    with served():
        ours = inspected(model, task, explainer_factory=TreeExplainerFactory())
    assert_alike(ours, inspected(model, task), 1e-7)
    assert_unchanged(lambda: inspected(model, task), 1e-7)


def test_the_factory_takes_a_background():
    model = fitted("histogram", "binary")
    ours, theirs = (
        inspected(
            model, "binary", explainer_factory=kind(uses_background_dataset=True), shap_interaction=False
        )
        for kind in (TreeExplainerFactory, ShapsFactory)
    )
    assert_alike(ours, theirs, 1e-5)
    assert "n_jobs=1" in repr(TreeExplainerFactory(n_jobs=1))


def test_the_factory_serves_sklearndf_pipelines_in_parallel():
    import joblib

    forest = RandomForestRegressorDF(n_estimators=4, max_depth=4, random_state=0)
    model = RegressorPipelineDF(regressor=forest).fit(X, TARGETS["regression"])
    with joblib.parallel_config("threading"), served():
        ours = inspected(
            model, "regression", 40, LearnerInspector, explainer_factory=TreeExplainerFactory(), n_jobs=2
        )
    assert_alike(ours, inspected(model, "regression", 40, LearnerInspector), 1e-7)


@pytest.mark.parametrize("factory", [ExactExplainerFactory, KernelExplainerFactory])
def test_facets_own_model_agnostic_factories_are_served(factory):
    options = {"explainer_factory": factory(), "shap_interaction": factory is ExactExplainerFactory}
    # Every pair interacts in this model. For one that does not, FACET takes the cosine of shap's rounding.
    assert_unchanged(lambda: inspected(fitted("neighbours"), "regression", 8, **options), 1e-6)


def test_the_example_in_the_manual_runs():
    manual = (Path(__file__).parents[3] / "docs/plug-in.md").read_text(encoding="utf-8")
    model = RegressorPipelineDF(regressor=RandomForestRegressorDF(n_estimators=4)).fit(
        X, TARGETS["regression"]
    )
    names = {"pipeline": model, "sample": Sample(X.assign(y=TARGETS["regression"]), target_name="y")}
    exec(re.search(r"```python\n(from facet.*?)```", manual, re.DOTALL)[1], names)
    assert names["inspector"].shap_values().shape == X.shape
