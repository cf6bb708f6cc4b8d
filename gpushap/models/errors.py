"""Why a tree library's model may have no forest."""

import os

from gpushap.errors import ModelError


class NotAForest(ModelError):
    """The model is sound, but no forest over its input columns expresses it. Other methods can explain it."""


def unfitted(model: object, how: str = "") -> ModelError:
    return ModelError(f"This {type(model).__name__} is not fitted: train it{how} before explaining it")


def refuse_path(model: object) -> None:
    if isinstance(model, str | os.PathLike):
        raise ModelError(
            f"{os.fspath(model)!r} is a path, not a model: load the file with its own library, "
            "or pass it to gpushap.explain_file"
        )
