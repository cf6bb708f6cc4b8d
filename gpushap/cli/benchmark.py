"""`gpushap benchmark`."""

import json
from dataclasses import asdict
from pathlib import Path

import click

_FILE = click.Path(path_type=Path)


@click.command()
@click.argument("model", type=_FILE)
@click.argument("data", type=_FILE)
@click.option("--rows", type=click.IntRange(1), default=200_000, show_default=True, help="The most to read.")
@click.option("--background", type=_FILE, help="A file of rows that stand in for absent features.")
@click.option("--interactions", is_flag=True, help="Time the whole interaction matrix.")
@click.option("--device", type=click.Choice(["auto", "cpu", "cuda"]), default="auto", show_default=True)
@click.option("--threads", type=click.IntRange(1), help="For every library. By default, one for each core.")
@click.option("--allow-pickle", is_flag=True, help="Load a pickled model, which runs its code.")
@click.option("--json", "record", type=_FILE, help="Also write the results to this file.")
def benchmark(
    model: Path,
    data: Path,
    rows: int,
    background: Path | None,
    interactions: bool,
    device: str,
    threads: int | None,
    allow_pickle: bool,
    record: Path | None,
) -> None:
    """Time gpushap and each installed peer on a tree MODEL and the first rows of DATA, and compare values."""
    from gpushap.batch.sources import read_features
    from gpushap.comparison.contenders import Contender, Task, explain_with_gpushap, peers_for
    from gpushap.comparison.results import as_text, judge
    from gpushap.comparison.trial import run_trial
    from gpushap.errors import GpushapError, InputError
    from gpushap.models.file_formats import identify
    from gpushap.models.files import load_model
    from gpushap.models.importing import import_forest
    from gpushap.runtime.settings import resolve_settings

    settings = resolve_settings(device, n_jobs=threads)
    if record is not None and not record.parent.is_dir():
        raise InputError(f"cannot write {record}: there is no folder {record.parent}")
    forest = import_forest(load_model(model, allow_pickle=allow_pickle))
    X = read_features(data, forest, rows)
    if X.empty:
        raise InputError(f"{data} has no rows to time")
    others = None if background is None else read_features(background, forest)
    own = identify(model).read(model)  # the peers need the library's object, and the file has proved safe
    task = Task(own, X, forest.n_outputs, settings.threads, settings.device, others, interactions)
    click.echo(f"{forest.source}, {len(X):,} rows, on {settings.device} with {settings.threads} threads")

    us = Contender("gpushap", "gpushap", explain_with_gpushap, settings.device)
    ours = run_trial(us, task)
    if isinstance(ours, str):
        raise GpushapError(f"gpushap could not be timed: {ours}")
    results = [judge(us, ours, ours)]
    for peer in peers_for(task):
        click.echo(f"Timing {peer.name}...", err=True)
        results.append(judge(peer, run_trial(peer, task), ours))
    click.echo(as_text(results, len(X)))
    if record is not None:
        record.write_text(json.dumps([asdict(result) for result in results], indent=2), encoding="utf-8")
