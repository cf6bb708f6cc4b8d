"""Writes api.md from the public names' signatures and docstrings."""

import inspect
from pathlib import Path

import gpushap
import gpushap.plots

PAGE = Path(__file__).with_name("api.md")
OPENING = """# API reference

`python docs/make_api.py` writes this page from the docstrings. The adapters for other libraries are in
[plug-in.md](plug-in.md), and `gpushap --help` lists the commands."""


def signature(item):
    parameters = [each.replace(annotation=each.empty) for each in inspect.signature(item).parameters.values()]
    return str(inspect.Signature([each for each in parameters if each.name != "self"]))


def members(kind):
    """Its documented methods and properties, with those that it inherits from gpushap's own classes."""
    own = {name for base in kind.__mro__ if base.__module__.startswith("gpushap") for name in vars(base)}
    for name in sorted(name for name in own if name == "__call__" or not name.startswith("_")):
        member = getattr(kind, name)
        if (inspect.isfunction(member) or isinstance(member, property)) and member.__doc__:
            called = signature(member) if inspect.isfunction(member) else ""
            yield f"- `{name}{called}`: {' '.join(member.__doc__.split())}"


def entry(prefix, name, item):
    if not item.__doc__ or item.__doc__.startswith(f"{name}("):
        raise ValueError(f"{prefix}.{name} has no docstring")
    is_error = inspect.isclass(item) and issubclass(item, Exception)
    parts = [
        f"### {name}",
        f"`{prefix}.{name}{'' if is_error else signature(item)}`",
        inspect.cleandoc(item.__doc__),
    ]
    return "\n\n".join([*parts, "\n".join(members(item)) if inspect.isclass(item) else ""]).strip()


def page():
    parts = [OPENING]
    for module in (gpushap, gpushap.maskers, gpushap.plots):
        items = {name: getattr(module, name) for name in sorted(module.__all__, key=str.lower)}
        parts.append(f"## {module.__name__}")
        parts += [entry(module.__name__, name, item) for name, item in items.items() if callable(item)]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
