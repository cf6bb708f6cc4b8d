import numpy as np

from gpushap.coalitions.engine import Engine
from gpushap.runtime.settings import resolve_settings
from tests.coalitions.models import random_forest

SPECIALISATIONS = [{}]
FLOAT64 = {"walk": {"add", "selp"}}  # trees are summed in float64 at either precision


def exercise():
    rng = np.random.default_rng(0)
    for link, outputs, shape in (
        ("identity", 1, (70, 5)),
        ("softmax", 3, (3, 50, 5)),
        ("logistic", 2, (1, 5)),
    ):
        forest = random_forest(rng, link, outputs)
        engine = Engine(forest, rng.normal(size=(67, 5)), resolve_settings("cuda"), model_output="response")
        engine.game(rng.normal(size=(3, 5))).worth(rng.random(shape) < 0.5)
