import subprocess
import sys

import gpushap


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
