"""Fast, exact Shapley attributions and the analyses built on them, on a GPU or the CPU.

The public names are those in __init__.pyi. Each is imported when it is first used.
"""

from importlib.util import find_spec as _find_spec

import lazy_loader

from gpushap.errors import lacking as _lacking
from gpushap.moved import install as _install
from gpushap_kernels.collector import collector_paused as _collector_paused

__version__ = "0.1.0"
_NEEDS = {"RedundancySelector": "sklearn"}
_get, _, _names = lazy_loader.attach_stub(__name__, __file__)
_NEEDS |= {name: "matplotlib" for name in _names if name.endswith(("plots", "_plot"))}
# `import *` and `help` fetch every name, so those whose extra is not installed are left out.
__all__ = [name for name in _names if name not in _NEEDS or _find_spec(_NEEDS[name])]
_install()


@_collector_paused()
def __getattr__(name: str) -> object:
    return _get(name) if name in _names else _lacking(__name__)(name)


def __dir__() -> list[str]:
    return list(__all__)
