"""Writes a report to the terminal, to one self-contained HTML page, and to figure and table files."""

import base64
import io
from pathlib import Path
from typing import NamedTuple

import jinja2
import matplotlib as mpl
from rich.console import Console

from sb3_ringattractor.checks import UserError
from sb3_ringattractor.reports.figures import Plot, build_plots
from sb3_ringattractor.reports.table_formats import format_latex, format_markdown, format_text
from sb3_ringattractor.reports.tables import Table, build_tables
from sb3_ringattractor.reports.warnings import collect_warnings
from sb3_ringattractor.studies.results import Results

_PNG_DPI = 130
_CSS_PIXELS_PER_INCH = 96
_TABLE_FORMATS = {".md": format_markdown, ".tex": format_latex}


class _Image(NamedTuple):
    """A plot as the HTML template embeds it."""

    title: str
    note: str
    width: int  # in CSS pixels
    base64_png: str


def write_report(
    path: Path, html_path: Path | None = None, export_directory: Path | None = None, smoothing: float = 0.0
) -> None:
    """Print the tables of a study, and write them with its figures to an HTML page.

    :param path: A results directory, or its `runs.csv`.
    :param html_path: The page to write. By default, `report.html` in the results directory.
    :param export_directory: If given, it receives each figure as PNG and PDF, and each table as LaTeX and Markdown.
    :param smoothing: The width of the curves' smoothing window, as a fraction of their steps. 0 disables smoothing.
    """
    if not 0 <= smoothing <= 1:
        raise UserError(f"The smoothing window must be a fraction of the steps from 0 to 1, got {smoothing}")
    results = Results(path)
    tables = build_tables(results)
    warning_messages = list(collect_warnings(results))
    console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
    for table in tables:
        console.print(f"\n{table.title}", style="bold")
        console.file.writelines(format_text(table))
    for message in warning_messages:
        console.print(message, style="yellow")

    if export_directory is not None:
        export_directory.mkdir(parents=True, exist_ok=True)
        for table in tables:
            _export_table(table, export_directory)
    images = [_render_plot(plot, export_directory) for plot in build_plots(results, smoothing)]

    template = jinja2.Template(Path(__file__).with_name("report.html.j2").read_text("utf-8"), autoescape=True)
    title = results.directory.resolve().name
    page = template.stream(title=title, warnings=warning_messages, tables=tables, images=images)
    html_path = html_path or results.directory / "report.html"
    html_path.parent.mkdir(parents=True, exist_ok=True)
    page.dump(str(html_path), "utf-8")
    console.print(f"Report: {html_path}")
    if export_directory is not None:
        console.print(f"Figures and tables: {export_directory}")


def _export_table(table: Table, export_directory: Path) -> None:
    for suffix, format_table in _TABLE_FORMATS.items():
        with (export_directory / f"{table.name}{suffix}").open("w", encoding="utf-8") as file:
            file.writelines(format_table(table))


def _render_plot(plot: Plot, export_directory: Path | None) -> _Image:
    """Rasterise `plot` for the page, and write its PNG and PDF files if there is an `export_directory`."""
    png = io.BytesIO()
    plot.figure.savefig(png, format="png", dpi=_PNG_DPI)
    if export_directory is not None:
        (export_directory / f"{plot.name}.png").write_bytes(png.getvalue())
        # Embed TrueType fonts: many publishers reject matplotlib's default, Type 3.
        with mpl.rc_context({"pdf.fonttype": 42}):
            plot.figure.savefig(export_directory / f"{plot.name}.pdf", metadata={"CreationDate": None})
    width = round(plot.figure.get_figwidth() * _CSS_PIXELS_PER_INCH)
    return _Image(plot.title, plot.note, width, base64.b64encode(png.getvalue()).decode())
