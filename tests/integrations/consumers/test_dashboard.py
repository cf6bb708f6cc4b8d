import pytest
from explainerdashboard import ClassifierExplainer, ExplainerDashboard, RegressionExplainer

from tests.integrations.samples import BACKGROUND, TARGETS, TASKS, X, assert_unchanged, fitted, patched


def explainer_of(library, task, rows=30, **options):
    kind = RegressionExplainer if task == "regression" else ClassifierExplainer
    return kind(fitted(library, task), X[:rows], TARGETS[task][:rows], **options)


def tables(explainer):
    return explainer.get_shap_values_df(), explainer.shap_base_value(), explainer.get_mean_abs_shap_df()


@pytest.mark.parametrize("task", TASKS)
def test_a_forests_tables_and_interactions_are_the_same(task):
    def script():
        explainer = explainer_of("forest", task)
        return *tables(explainer), explainer.shap_interaction_values(), explainer.get_contrib_df(3)

    assert_unchanged(script)


@pytest.mark.parametrize(("library", "task"), [("lightgbm", "binary"), ("xgboost", "regression")])
def test_a_boosted_models_tables_are_the_same(library, task):
    assert_unchanged(lambda: tables(explainer_of(library, task)), 1e-5)


@pytest.mark.parametrize(("library", "method"), [("linear", "linear"), ("neighbours", "kernel")])
def test_other_models_tables_are_the_same(library, method):
    assert_unchanged(
        lambda: tables(explainer_of(library, "regression", 6, shap=method, X_background=BACKGROUND))
    )


def test_the_dashboard_is_built():
    tabs = ["importances", "shap_dependence", "shap_interaction"]
    page = patched(lambda: ExplainerDashboard(explainer_of("forest", "regression"), tabs).to_html())
    assert "Feature Importances" in page
