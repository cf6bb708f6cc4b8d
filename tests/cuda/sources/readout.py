import numpy as np

from tests.cuda import jobs

SPECIALISATIONS = [{"REAL": np.float32}, {"REAL": np.float64}]
FLOAT64 = {"add_lines": {"cvt", "add"}, "read_out": {"cvt", "fma"}}


def exercise():
    jobs.exercise("tables")
