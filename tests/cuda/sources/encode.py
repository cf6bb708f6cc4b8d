import numpy as np

from gpushap_kernels.cuda import runtime
from gpushap_kernels.cuda.routing import Router
from tests.cuda import jobs

SPECIALISATIONS = [{"BITS": np.int32}, {"BITS": np.int64}]


def exercise():
    _, forest, rows, _ = jobs.random_job(features=11, rows=131)
    router = Router(forest.trees, forest.routing)
    router.encode(runtime.to_device(rows, np.float32), 160)
    router.encode(runtime.to_device(rows.T).T)
