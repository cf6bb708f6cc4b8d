"""`gpushap drift`."""

import json

import click

_SHOWN = ["mean_change", "mean_change_se", "importance_before", "importance_after", "distance", "distance_se"]


@click.command()
@click.argument("before")
@click.argument("after")
@click.option("--output-name", metavar="NAME", help="The class or target to compare, if there are several.")
@click.option("--top", type=click.IntRange(min=1), metavar="N", help="List only the N largest changes.")
@click.option("--json", "as_json", is_flag=True, help="Print every figure, as JSON.")
def drift(before: str, after: str, output_name: str | None, top: int | None, as_json: bool) -> None:
    """Say which features moved the mean prediction between two result folders."""
    from gpushap.analysis.drift import drift, summary_of

    table = drift(before, after, output=output_name)
    if as_json:
        features = json.loads(table[:top].reset_index().to_json(orient="records", double_precision=15))
        click.echo(json.dumps(table.attrs | {"features": features}, indent=1).replace(": NaN", ": null"))
    else:
        click.echo(f"{summary_of(table)}\n\n{table[:top][_SHOWN].to_string(float_format='{:.4g}'.format)}")
