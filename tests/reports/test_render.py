import re

import pytest

from sb3_ringattractor.checks import UserError
from sb3_ringattractor.reports.render import write_report


def test_report_is_self_contained_and_keeps_labels_as_text(tmp_path, write_results, capsys):
    env = "$\\env{$"  # invalid mathtext, which would raise if matplotlib parsed it
    agents = ["<script>alert(1)</script>", "[red]x[/]", "$\\bad{$", "NA", "_x"]
    points = [f"{env},{agent},0,{step},1" for agent in agents for step in (1, 2)]
    write_results({(env, agent): [1, 2] for agent in agents}, curves=points)
    write_report(tmp_path, export_directory=tmp_path / "paper")

    terminal_output = capsys.readouterr().out
    assert all(agent in terminal_output for agent in agents)
    page = (tmp_path / "report.html").read_text()
    assert "<script" not in page
    assert "&lt;script&gt;" in page
    assert {link[:5] for link in re.findall(r'(?:src|href)="([^"]*)', page)} == {"data:"}

    figure_files = {name + suffix for name in ("curves", "profiles") for suffix in (".png", ".pdf")}
    table_names = ("scores", "improvement", "variance", "areas", "compute")
    table_files = {name + suffix for name in table_names for suffix in (".md", ".tex")}
    assert {path.name for path in (tmp_path / "paper").iterdir()} == figure_files | table_files
    pdf = (tmp_path / "paper" / "curves.pdf").read_bytes()
    assert b"/CIDFontType2" in pdf  # an embedded TrueType font
    assert b"/Type3" not in pdf


def test_study_without_runs_has_empty_report(tmp_path, write_results):
    write_results({}, curves=[], evaluations=[])
    write_report(tmp_path)
    assert "<table" not in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("smoothing", [-0.1, 5, float("nan")])
def test_invalid_smoothing_raises(tmp_path, smoothing):
    with pytest.raises(UserError, match=f"from 0 to 1, got {smoothing}"):
        write_report(tmp_path, smoothing=smoothing)
