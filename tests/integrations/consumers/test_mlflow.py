import mlflow
import pytest
import shap

from tests.integrations.samples import TARGETS, X, assert_unchanged, fitted


@pytest.mark.parametrize(
    ("library", "task", "algorithm"),
    [("lightgbm", "binary", None), ("linear", "regression", "exact"), ("linear", "regression", "kernel")],
)
def test_the_evaluator_plots_the_same_explanation(library, task, algorithm, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    mlflow.set_tracking_uri((tmp_path / "runs").as_uri())
    mlflow.set_experiment("test")
    drawn, draw = [], shap.plots.beeswarm
    monkeypatch.setattr(shap.plots, "beeswarm", lambda e, **options: drawn.append(e) or draw(e, **options))
    mlflow.sklearn.save_model(
        fitted(library, task), "model", serialization_format="cloudpickle", pip_requirements=[]
    )

    def script():
        with mlflow.start_run():
            result = mlflow.models.evaluate(
                mlflow.pyfunc.load_model("model"),
                X[:20].assign(y=TARGETS[task]),
                targets="y",
                model_type="regressor" if task == "regression" else "classifier",
                evaluators="shap",
                evaluator_config={"explainability_algorithm": algorithm, "ignore_exceptions": False},
            )
        assert "shap_beeswarm_plot" in result.artifacts
        return drawn.pop()

    assert_unchanged(script)
