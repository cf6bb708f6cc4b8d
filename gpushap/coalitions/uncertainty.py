"""Standard errors that make honest intervals from few samples."""

from gpushap.runtime.arrays import module_of
from gpushap_kernels.arrays import AnyArray


def small_sample_factor(degrees_of_freedom: int) -> float:
    """Widens a standard error so that 1.96 of them make Student's 95% interval."""
    from scipy.special import ndtri, stdtrit  # slow to import

    return float(stdtrit(max(degrees_of_freedom, 1), 0.975) / ndtri(0.975))


def observation_variance(residual: AnyArray, leverage: AnyArray, undrawn: AnyArray) -> AnyArray:
    """The middle of a regression's sandwich estimate. A size that is enumerated adds no variance.

    A fit hides part of each error. The usual corrections divide by 1 - leverage (HC2) or by its square (HC3).
    On these designs the first gives intervals that are too narrow and the second too wide: this is between.
    """
    return residual**2 * undrawn / module_of(leverage).maximum(1 - leverage, 1e-6) ** 1.5
