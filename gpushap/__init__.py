"""Fast, exact Shapley attributions and the analyses built on them, on a GPU or the CPU.

The public names are those in __init__.pyi. Each is imported when it is first used.
"""

from importlib.util import find_spec as _find_spec

import lazy_loader

from gpushap.moved import install as _install
from gpushap_kernels.collector import collector_paused as _collector_paused

__version__ = "0.1.0"
_NEEDS = {"plots": "matplotlib", "RedundancySelector": "sklearn"}
_get, _, _names = lazy_loader.attach_stub(__name__, __file__)
__getattr__ = _collector_paused()(_get)
# `import *` and `help` fetch every name, so those whose extra is not installed are left out.
__all__ = [name for name in _names if name not in _NEEDS or _find_spec(_NEEDS[name])]
_install()


def __dir__() -> list[str]:
    return list(__all__)
