"""Fast, exact Shapley attributions and the analyses built on them, on a GPU or the CPU.

The public names are those in __init__.pyi. Each is imported when it is first used.
"""

import lazy_loader

from gpushap_kernels.collector import collector_paused as _collector_paused

__version__ = "0.1.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__getattr__ = _collector_paused()(__getattr__)
