from tests.cuda import jobs

SPECIALISATIONS = jobs.TREE_KERNELS


def exercise():
    jobs.exercise("tables")
