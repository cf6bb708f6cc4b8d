from tests.cuda import jobs

SPECIALISATIONS = jobs.TREE_KERNELS
FLOAT64 = {"run_contrast": {"cvt", "fma"}}


def exercise():
    jobs.exercise("contrast")
