"""`python -m benchmarks [SECTION...]` measures, saves the figures, and prints all that are saved as Markdown."""

import tempfile
import time
from pathlib import Path

import click

from benchmarks import scale, sections, workflows
from benchmarks.chart import draw
from benchmarks.peers import sandbox_image
from benchmarks.report import report
from benchmarks.results import FOLDER, Results
from benchmarks.scratch import Failed

SECTIONS = {
    section.__name__: section
    for section in (
        *(sections.job, sections.peers, sections.others),
        *(workflows.workflows, workflows.tenfold),
        *(scale.cli, scale.repos, scale.knowledge, scale.plans, scale.browser),
        sections.bills,
    )
}
LISTING = "\b\n" + "\n".join(f"{name:10} {section.__doc__}" for name, section in SECTIONS.items())


@click.command(epilog=LISTING)
@click.argument("names", metavar="[SECTION]...", nargs=-1, type=click.Choice([*SECTIONS, "chart", "report"]))
@click.option("--repeats", type=click.IntRange(1), default=3, show_default=True, help="Runs behind each median.")
@click.option("--quick", is_flag=True, help="Small sizes, to see that it works. The saved figures are left alone.")
@click.option("--results", "folder", type=click.Path(path_type=Path), help="Keep the figures in this folder.")
def main(names: tuple[str, ...], repeats: int, quick: bool, folder: Path | None) -> None:
    """Runs the sections, or all, and prints the tables. `chart` and `report` work from the saved figures."""
    failures = 0
    with tempfile.TemporaryDirectory() as temporary:
        results = Results(folder or (Path(temporary) if quick else FOLDER))
        bench = sections.Bench(results, 1 if quick else repeats, quick)
        for name in [name for name in names or SECTIONS if name in SECTIONS]:
            sandbox_image()
            started = time.monotonic()
            try:
                SECTIONS[name](bench)
            except Failed as failure:
                failures += 1
                click.echo(f"{name} FAILED, so its saved figures may be old: {failure}", err=True)
            click.echo(f"{name} took {time.monotonic() - started:.0f} s", err=True)
        if "chart" in names or not (names or quick or folder):
            draw(results)
        click.echo(report(results))
    raise SystemExit(bool(failures))


if __name__ == "__main__":
    main()
