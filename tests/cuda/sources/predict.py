from gpushap_kernels.cuda import runtime
from gpushap_kernels.cuda.routing import Router
from tests.cuda import jobs

SPECIALISATIONS = [{}]
FLOAT64 = {"predict": {"add"}}


def exercise():
    _, forest, rows, _ = jobs.random_job(rows=131)
    router = Router(forest.trees, forest.routing)
    router.predict(router.encode(runtime.to_device(rows)))
