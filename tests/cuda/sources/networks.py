import numpy as np

from gpushap_kernels.cuda import networks, runtime

SPECIALISATIONS = [{"REAL": np.float32}, {"REAL": np.float64}]


def exercise():
    rng = np.random.default_rng(0)
    for dtype, designs, activation in ((np.float32, 1, "relu"), (np.float64, 3, "tanh")):
        rows, background, *parts = (
            runtime.to_device(rng.normal(size=shape), dtype)
            for shape in ((3, 5), (41, 5), (7, 5), (3, 7), (2, 3), 7, 3, 2)
        )
        present = runtime.to_device(rng.random((designs, 11, 5)) < 0.5)
        networks.mixed_outputs(networks.prepare(parts[:3], parts[3:], activation), rows, present, background)
