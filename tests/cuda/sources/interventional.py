import gpushap
from tests.cuda import jobs

SPECIALISATIONS = jobs.TREE_KERNELS
FLOAT64 = {"run_interventional": {"cvt", "fma"}}


def exercise():
    from tests.treeshap.test_statistics import BACKGROUND, ROWS, fitted

    jobs.exercise("interventional")
    gpushap.TreeExplainer(fitted("lopsided"), BACKGROUND[:3], device="cuda")(
        ROWS
    )  # codes for each pair of rows
