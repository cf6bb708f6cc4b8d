import numpy as np

import gpushap
from tests.coalitions.models import random_forest

SPECIALISATIONS = [{}]
FLOAT64 = {"add_leaves": {"add", "cvt", "fma", "mul"}}


def exercise():
    rng = np.random.default_rng(0)
    for outputs in (1, 2, 3):
        forest = random_forest(rng, outputs=outputs)
        gpushap.partial_dependence(forest, rng.normal(size=(131, 5)), grid=130, device="cuda")
