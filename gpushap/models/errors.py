"""Why a tree library's model may have no forest."""

from gpushap.errors import ModelError


class NotAForest(ModelError):
    """The model is sound, but no forest over its input columns expresses it. Other methods can explain it."""


def unfitted(model: object) -> ModelError:
    return ModelError(f"This {type(model).__name__} is not fitted: train it before explaining it")
