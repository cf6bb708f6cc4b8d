"""Prints cupy_api.txt from an installed CuPy. It needs no GPU."""

import inspect
import re

import cupy
import numpy as np

# These read or write files or text, or build their result from Python objects.
LEFT_OUT = re.compile(
    r"_|from|load|save|gen|dump|tofile|poly|set_|get_|show_|array(2|_repr|_str)|.*(_|grid)$"
)
PREFIXES = {"": (cupy, np), "linalg.": (cupy.linalg, np.linalg), "ndarray.": (cupy.ndarray, np.ndarray)}


def keywords(function):
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:
        return re.findall(r"(\w+)=", (function.__doc__ or "").partition("\n")[0])
    names = [p.name for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
    hidden = {"einsum": ["dtype", "optimize"], "meshgrid": ["indexing", "sparse", "copy"]}
    return [name for name in names if name != "self"] + hidden.get(getattr(function, "__name__", ""), [])


print(f"# From CuPy {cupy.__version__}, by list_cupy_api.py: a name, then its keywords (= if NumPy's own).")
for prefix, (ours, theirs) in PREFIXES.items():
    for name in sorted(set(dir(ours)) & set(dir(theirs))):
        found, original = getattr(ours, name), getattr(theirs, name)
        is_module = inspect.ismodule(found) or (inspect.isclass(found) and found is not original)
        if (
            is_module
            or (LEFT_OUT.match(name) and found is not original and name != "meshgrid")
            or name[0] == "_"
        ):
            continue
        is_constant = found is original or isinstance(found, float) or name in ("result_type", "can_cast")
        is_function = callable(found) and not isinstance(original, np.ufunc)
        print(prefix + name, *(["="] if is_constant else keywords(found) if is_function else []))
