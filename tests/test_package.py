import re
import subprocess
import sys
from pathlib import Path

import gpushap
from gpushap.moved import _successor


def test_every_public_name_exists():
    assert "explain" in gpushap.__all__
    assert all(getattr(gpushap, name) is not None for name in gpushap.__all__)


def test_no_optional_library_is_imported_before_it_is_needed():
    optional = {"xgboost", "lightgbm", "catboost", "sklearn", "cupy", "matplotlib", "shap", "dask", "torch"}
    script = "import sys, gpushap; gpushap.explain, gpushap.explain_file, gpushap.ale; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not optional.intersection(loaded)


def test_import_star_and_help_need_no_extra():
    script = (
        "import sys; sys.modules['sklearn'] = sys.modules['matplotlib'] = None\n"
        "from gpushap import *\n"
        "import gpushap, pydoc; print(TreeExplainer.__name__ in pydoc.render_doc(gpushap))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["True"]


def test_only_pickles_rely_on_the_names_of_moved_modules():
    source = "".join(file.read_text(encoding="utf-8") for file in Path(gpushap.__file__).parent.rglob("*.py"))
    assert not [name for name in re.findall(r"from (gpushap[\w.]*) import", source) if _successor(name)]
    assert _successor("gpushap.tables.schema") == "gpushap.data.schema"
