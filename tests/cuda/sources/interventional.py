from tests.cuda import jobs

SPECIALISATIONS = jobs.TREE_KERNELS
FLOAT64 = {"run_interventional": {"cvt", "fma"}}


def exercise():
    jobs.exercise("interventional")
