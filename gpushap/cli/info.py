"""`gpushap info`."""

import importlib.metadata
import platform

import click

_LIBRARIES = (
    *("numpy", "numba", "pandas", "pyarrow", "cupy-cuda12x", "cupy-cuda13x", "distributed"),
    *("xgboost", "xgboost-cpu", "lightgbm", "catboost", "scikit-learn", "skops"),
)


@click.command()
@click.option(
    "--device", type=click.Choice(["auto", "cpu", "cuda"]), default="auto", help="The one to ask for."
)
def info(device: str) -> None:
    """Say which device will be used, and why."""
    import llvmlite.binding

    from gpushap.runtime.device import choose_device
    from gpushap.runtime.settings import resolve_settings

    chosen, threads = choose_device(device), resolve_settings("cpu").threads
    features = llvmlite.binding.get_host_cpu_features()
    vectors = [name for name in ("avx512f", "avx2", "sve", "neon") if features.get(name)]
    click.echo(f"gpushap {importlib.metadata.version('gpushap')} on Python {platform.python_version()}")
    click.echo(f"Device:    {chosen.kind} ({chosen.reason})")
    click.echo(f"CPU:       {', '.join([platform.machine(), *vectors[:1]])}, threads: {threads}")
    click.echo(f"Libraries: {', '.join(filter(None, map(_installed, _LIBRARIES)))}")


def _installed(name: str) -> str | None:
    try:
        return f"{name} {importlib.metadata.version(name)}"
    except importlib.metadata.PackageNotFoundError:
        return None
