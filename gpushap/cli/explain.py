"""`gpushap explain`."""

import csv
import logging
from collections.abc import Callable
from typing import Any

import click

_METHODS = ["auto", "tree", "linear", "exact", "kernel", "permutation", "sampling", "partition"]
_COUNT = click.IntRange(min=1)


def _split(names: str) -> list[str]:
    """A name that holds a comma goes in double quotes, as in a CSV header."""
    return [name for name in next(csv.reader([names], skipinitialspace=True), []) if name]


def _columns(flag: str, help: str) -> Callable[[Any], Any]:
    def join(ctx: click.Context, parameter: click.Parameter, lists: tuple[str, ...]) -> list[str] | None:
        return [name for names in lists for name in _split(names)] or None

    return click.option(flag, metavar="A,B", multiple=True, callback=join, help=help)


def _groups(ctx: click.Context, parameter: click.Parameter, given: tuple[str, ...]) -> Any:
    groups = {name: _split(members) for name, _, members in (each.partition("=") for each in given)}
    if len(groups) < len(given) or not all(groups.values()):
        raise click.BadParameter("each group needs a name of its own and its columns, as NAME=A,B")
    return groups or None


@click.command()
@click.argument("model")
@click.argument("data", nargs=-1, required=True)
@click.option("-o", "--out", "folder", metavar="FOLDER", required=True, help="The result folder.")
@click.option("--background", metavar="FILE", help="Rows that stand in for absent features. All are used.")
@click.option("--method", type=click.Choice(_METHODS), help="By default the best exact one, or else kernel.")
@_columns("--keep", "Columns to copy into the result as they are, such as ids.")
@click.option("--top-k", type=_COUNT, metavar="K", help="Add each row's K largest features as reason codes.")
@click.option(
    "--direction",
    type=click.Choice(["both", "up", "down"]),
    help="With --top-k: only features that push this way. By default both.",
)
@click.option("--interactions", is_flag=True, help="Add the whole interaction matrix.")
@click.option("--pair", "pairs", nargs=2, multiple=True, metavar="A B", help="Add this pair's interaction.")
@click.option("--top-pairs", type=_COUNT, metavar="K", help="Add the K strongest pairs of the first rows.")
@click.option(
    "--group", "groups", multiple=True, metavar="NAME=A,B", callback=_groups, help="Columns that play as one."
)
@click.option(
    "--model-output",
    type=click.Choice(["auto", "raw", "probability", "response", "log_loss"]),
    help="What a tree model's values add up to.",
)
@click.option("--target", metavar="COLUMN", help="The true labels, for log_loss.")
@_columns("--offset", "Each row's base margin: a column for each output.")
@click.option("--seed", type=click.IntRange(min=0), metavar="N", help="For a sampled method. By default 0.")
@click.option("--nsamples", type=_COUNT, metavar="N", help="A sampled method's budget for each row.")
@click.option("--tolerance", type=float, help="Sample until the standard errors are this small.")
@click.option("--link", type=click.Choice(["identity", "logit"]), help="The scale of the kernel method.")
@click.option(
    "--clip", type=float, metavar="P", help="With --link logit, keep probabilities this far from 0 and 1."
)
@_columns("--features", "The features in order, for a model that does not name them.")
@_columns("--text", "Features that hold text, though it looks like numbers.")
@click.option("--encoding", metavar="NAME", help="Of CSV files. By default UTF-8.")
@click.option(
    "--decimal", type=click.Choice([".", ","]), help="Of CSV files. By default as their first lines show."
)
@click.option("--na", metavar="TEXT", multiple=True, help="A further spelling of a missing value.")
@click.option(
    "--device", type=click.Choice(["auto", "cpu", "cuda"]), help="By default a working GPU, or else the CPU."
)
@click.option("--precision", type=click.Choice(["float32", "float64"]), help="By default float32.")
@click.option("--n-jobs", type=int, metavar="N", help="CPU threads. By default one for each core.")
@click.option("--all-gpus", is_flag=True, help="Deal the parts out to every visible GPU.")
@click.option("--workers", type=_COUNT, metavar="N", help="Start a local Dask cluster of N workers.")
@click.option("--scheduler", metavar="ADDRESS", help="Join a Dask cluster.")
@click.option("--part-rows", type=_COUNT, metavar="N", help="Rows in each file of the result.")
@click.option("--allow-pickle", is_flag=True, help="Load a pickle or joblib file, which runs its code.")
@click.option("-q", "--quiet", is_flag=True, help="Print only warnings and errors.")
def explain(
    interactions: bool, pairs: tuple[tuple[str, str], ...], top_pairs: int | None, quiet: bool, **options: Any
) -> None:
    """Explain every row of DATA with MODEL, and write the values to a Parquet folder.

    MODEL is a file of XGBoost, LightGBM, CatBoost or skops. DATA is CSV or Parquet: files, a folder or a
    glob. Running the same command again resumes a job that was stopped.

    Exit codes: 0 complete, 1 failure (such as a full disk), 2 bad input, 130 or 143 interrupted.
    """
    from gpushap.batch.job import explain_file

    asked = [choice for choice in (interactions, list(pairs), top_pairs) if choice]
    if len(asked) > 1:
        raise click.UsageError("give only one of --interactions, --pair and --top-pairs")
    if quiet:
        logging.getLogger("gpushap").setLevel(logging.WARNING)
    given = {name: value for name, value in options.items() if value is not None}
    explain_file(interactions=asked[0] if asked else False, progress=not quiet, **given)
