from gpushap_kernels.cuda.tables import ROWS
from tests.cuda import jobs

SPECIALISATIONS = [
    each | {"HAS_SETS": sets, "ROWS": ROWS} for each in jobs.TREE_KERNELS for sets in (True, False)
]


def exercise():
    jobs.exercise("tables")
    jobs.exercise("entries")
