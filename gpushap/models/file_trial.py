"""The process in which `files.load_model` first reads a file. It answers with a pickle of `attempt`."""

import pickle
import sys
from pathlib import Path

from gpushap.errors import ModelError
from gpushap.models.file_formats import PICKLE, SKOPS, TRUST, Format, untrusted_types
from gpushap.models.files import ANSWER, failures_explained
from gpushap.models.forest import Forest
from gpushap.models.importing import NotAForest, import_forest, is_tree_model

# What scikit-learn's tree models hold beyond the types that skops trusts. Their nodes can point anywhere in
# memory, so they are let in only to become a forest, whose nodes are checked.
_TREE_PARTS = {
    "sklearn.tree._tree.Tree",
    "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
    "sklearn.compose._column_transformer._RemainderColsList",
    "sklearn.utils.validation.check_array",
    "functools.partial",
}


def attempt(path: Path, kind: Format, trusted: bool) -> Forest | Exception | None:
    try:
        with failures_explained(kind):
            doubtful = untrusted_types(path) if kind == SKOPS and not trusted else set()
            _refuse(doubtful - _TREE_PARTS)
            forest = _forest(kind.read(path))
            if forest is None:
                _refuse(doubtful)
            return forest
    except OSError as error:
        return error
    except ModelError as error:
        # A pickle may name classes that only the calling program defines, so that program tries again.
        return None if kind == PICKLE and error.__cause__ else error


def _forest(model: object) -> Forest | None:
    try:
        return import_forest(model) if is_tree_model(model) else None
    except NotAForest:
        return None


def _refuse(types: set[str]) -> None:
    if types:
        raise ModelError(f"it holds types that skops does not trust ({', '.join(sorted(types))}). {TRUST}")


def main() -> None:
    path, kind, trusted = pickle.load(sys.stdin.buffer)
    if kind.extra != "sklearn":
        # XGBoost and LightGBM import scikit-learn if they can, which takes longer than all the rest.
        sys.modules["sklearn"] = None  # type: ignore[assignment]
    # Protocol 5 keeps arrays read-only.
    answer = pickle.dumps(attempt(path, kind, trusted), protocol=5)
    sys.stdout.flush()
    with open(1, "wb", closefd=False) as pipe:
        pipe.write(ANSWER + answer)


if __name__ == "__main__":
    main()
