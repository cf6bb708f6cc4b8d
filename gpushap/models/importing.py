"""From any supported library's model to a checked forest."""

import importlib
import sys

from gpushap.errors import ModelError
from gpushap.models.errors import NotAForest, refuse_path
from gpushap.models.forest import Forest
from gpushap.models.onnx_graph import has_onnx_trees
from gpushap.models.plugins import plugin_for
from gpushap.models.self_check import checked
from gpushap.models.witness import with_witness

__all__ = ["NotAForest", "import_forest", "is_tree_model"]

# Each row: an importer, a library's module, and the classes in that module that the importer takes.
_IMPORTERS = [
    ("xgboost", "xgboost", ["Booster", "XGBModel"]),
    ("lightgbm", "lightgbm", ["Booster", "LGBMModel"]),
    ("catboost", "catboost", ["CatBoost"]),
    ("spark", "pyspark.ml", ["Model"]),  # all of them, so that one without trees is refused by name
    ("sklearn.forests", "sklearn.tree", ["DecisionTreeRegressor", "DecisionTreeClassifier"]),
    ("sklearn.forests", "sklearn.ensemble", ["RandomForestRegressor", "RandomForestClassifier"]),
    ("sklearn.forests", "sklearn.ensemble", ["ExtraTreesRegressor", "ExtraTreesClassifier"]),
    ("sklearn.boosting", "sklearn.ensemble", ["GradientBoostingRegressor", "GradientBoostingClassifier"]),
    ("sklearn.histogram", "sklearn.ensemble", ["HistGradientBoostingRegressor"]),
    ("sklearn.histogram", "sklearn.ensemble", ["HistGradientBoostingClassifier"]),
    ("sklearn.isolation", "sklearn.ensemble", ["IsolationForest"]),
]


def is_tree_model(model: object) -> bool:
    """Whether `import_forest` knows this kind of model. It imports no model library."""
    return isinstance(model, Forest) or plugin_for(model) is not None or _importer(model) is not None


def import_forest(model: object) -> Forest:
    """The model as a forest that has been checked against the model's own predictions."""
    if isinstance(model, Forest):
        return model
    refuse_path(model)
    if (plugin := plugin_for(model)) is not None:
        return plugin(model)
    if (importer := _importer(model)) is None:
        raise ModelError(
            f"{type(model).__name__} is not a tree model that gpushap can read. It reads those of XGBoost, "
            "LightGBM, CatBoost, scikit-learn, Spark and ONNX; gpushap.explain takes any other model, "
            "given a background."
        )
    if importer == "onnx_trees":
        return importlib.import_module("gpushap.models.onnx_trees").read_onnx(model)
    if importer == "spark":
        return importlib.import_module("gpushap.models.spark.reading").read_spark(model)
    if importer.startswith("sklearn") and not hasattr(sys.modules["sklearn.utils"], "get_tags"):
        raise ModelError(
            f"gpushap needs scikit-learn 1.6 or newer, and this is {sys.modules['sklearn'].__version__}"
        )
    read = importlib.import_module(f"gpushap.models.{importer}").read
    return with_witness(checked(read(model)), model, lambda: read(model).forest)


def _importer(model: object) -> str | None:
    for importer, module, names in _IMPORTERS:
        if isinstance(model, tuple(getattr(sys.modules.get(module), name, ()) for name in names)):
            return importer
    return "onnx_trees" if has_onnx_trees(model) else None
