"""`gpushap report`."""

from pathlib import Path

import click


@click.command()
@click.argument("folder")
@click.option(
    "-o",
    "--out",
    "page",
    type=click.Path(path_type=Path),
    default="report.html",
    show_default=True,
    help="The page to write.",
)
@click.option(
    "--output-name",
    metavar="NAME",
    help="The class or target to describe, if there are several. By default the second of two, or the first.",
)
@click.option("--title", help="The page's heading.")
@click.option("--by", metavar="COLUMN", help="Compare the cohorts of this feature or kept column.")
@click.option("--before", metavar="FOLDER", help="An earlier result, to say what has changed since.")
def report(folder: str, page: Path, output_name: str | None, **options: str | None) -> None:
    """Write one self-contained HTML page about a result FOLDER."""
    from gpushap.report import write_report

    click.echo(f"Wrote {write_report(folder, page, output=output_name, **options)}")
