"""Puts gpushap's engines behind shap's own explainer classes.

The methods are replaced, never the classes. So every alias, every name that was imported earlier, every
subclass and every `isinstance` check is served, and an explainer is still a plain shap object to pickle.
"""

import threading
import weakref
from collections.abc import Callable
from typing import Any, Self

from gpushap.errors import GpushapError
from gpushap.integrations.handover import Arguments, Method, Options, after, instead_of, note
from gpushap.integrations.shap_trees import TreeStandIn, refuse_if_fatal, stand_in_for
from gpushap.runtime.settings import resolve_settings

_UNCOVERED = ("Additive", "Coalition", "Deep", "Gradient")
_MADE_EARLIER = TreeStandIn(reason="it was made before shap was patched, or was copied or unpickled")

_lock = threading.Lock()
_in_force: list["Patch"] = []
_replaced: dict[tuple[type, str], Method | None] = {}  # None where the class only inherited the method
_stand_ins: weakref.WeakKeyDictionary[Any, TreeStandIn] = weakref.WeakKeyDictionary()


class Patch:
    """In force until `undo`, or the end of its `with` block. shap is itself again once none is in force."""

    def __init__(self, options: Options) -> None:
        self._options = options

    def undo(self) -> None:
        with _lock:
            if self in _in_force:
                _in_force.remove(self)
            while _replaced and not _in_force:
                (kind, name), original = _replaced.popitem()
                if original is None:
                    delattr(kind, name)
                else:
                    setattr(kind, name, original)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.undo()


def patch_shap(*, device: str = "auto", n_jobs: int | None = None) -> Patch:
    """Makes shap's explainers compute with gpushap, throughout this process.

    What gpushap does not cover stays with shap, and the logger "gpushap" says why. Patches may be nested:
    the latest one's options hold.
    """
    resolve_settings(device, n_jobs=n_jobs)  # a bad option must fail here, not be handed to shap later
    patch = Patch({"device": device, "n_jobs": n_jobs})
    with _lock:
        if not _in_force:
            for (kind, name), method in _replacements().items():
                _replaced[kind, name] = vars(kind).get(name)
                setattr(kind, name, method)
        _in_force.append(patch)
    return patch


def _replacements() -> dict[tuple[type, str], Method]:
    import shap

    from gpushap.integrations import shap_kernel, shap_masked, shap_partition

    if tuple(map(int, shap.__version__.split(".")[:2])) < (0, 47):  # whose defaults were different
        raise GpushapError(f"patch_shap needs shap 0.47 or newer, but this is shap {shap.__version__}")
    calls: dict[tuple[type, str], Callable[[Any, Arguments], Any]] = {
        (shap.TreeExplainer, "shap_values"): _tree_values,
        (shap.TreeExplainer, "shap_interaction_values"): _tree_interactions,
        (shap.KernelExplainer, "shap_values"): _with_options(shap_kernel.kernel_values),
        (shap.SamplingExplainer, "shap_values"): _with_options(shap_kernel.sampling_values),
        (shap.ExactExplainer, "__call__"): _with_options(shap_masked.exact_call),
        (shap.PermutationExplainer, "__call__"): _with_options(shap_masked.permutation_call),
        (shap.PartitionExplainer, "__call__"): _with_options(shap_partition.partition_call),
        (shap.LinearExplainer, "__call__"): _with_options(shap_masked.linear_call),
        (shap.LinearExplainer, "shap_values"): _with_options(shap_masked.linear_values),
    }
    others = (getattr(shap, f"{name}Explainer", None) for name in _UNCOVERED)
    return {
        **{(kind, name): instead_of(getattr(kind, name), ours) for (kind, name), ours in calls.items()},
        **{(kind, "__init__"): after(kind.__init__, _note_uncovered) for kind in others if kind},
        (shap.TreeExplainer, "__init__"): after(shap.TreeExplainer.__init__, _prepare_tree, refuse_if_fatal),
    }


def _options() -> Options:
    with _lock:  # a method that was looked up under a patch may outlive it
        return _in_force[-1]._options if _in_force else {}


def _with_options(ours: Callable[[Any, Arguments, Options], Any]) -> Callable[[Any, Arguments], Any]:
    return lambda explainer, call: ours(explainer, call, _options())


def _prepare_tree(explainer: Any, call: Arguments) -> None:
    _stand_ins[explainer] = stand_in_for(explainer, call["model"], _options())


def _tree_values(explainer: Any, call: Arguments) -> Any:
    return _stand_ins.get(explainer, _MADE_EARLIER).shap_values(explainer, call)


def _tree_interactions(explainer: Any, call: Arguments) -> Any:
    return _stand_ins.get(explainer, _MADE_EARLIER).shap_interaction_values(explainer, call)


def _note_uncovered(explainer: Any, call: Arguments) -> None:
    note(explainer, "gpushap has no such method")
