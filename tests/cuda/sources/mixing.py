import numpy as np

from gpushap_kernels.cuda import mixing, runtime

SPECIALISATIONS = [{"BITS": np.int32}, {"BITS": np.int64}]
FLOAT64 = {"accumulate": {"fma"}}


def exercise():
    rng, xp = np.random.default_rng(0), runtime.xp()
    for dtype, designs in ((np.float32, 1), (np.float64, 3)):
        rows, background = (runtime.to_device(rng.normal(size=(count, 5)), dtype) for count in (3, 7))
        coalitions, players = rng.random((designs, 11, 4)) < 0.5, np.array([0, 1, 1, 2, 3])
        weights, totals = xp.full(7, 1 / 7), xp.zeros((33, 5))
        for tile in (slice(0, 1), slice(1, 130), slice(130, 231)):
            samples = mixing.mix(rows, coalitions, players, background, tile)
            mixing.accumulate(samples.astype(np.float64), weights, tile.start, totals)
