import importlib
import os
import re
import runpy
import subprocess
import sys
from importlib.metadata import entry_points
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def test_import_loads_no_heavy_dependency_and_patches_nothing():
    script = """
import sys, gymnasium
time_limit_class = gymnasium.wrappers.TimeLimit
import sb3_ringattractor
assert not {"rl_zoo3", "matplotlib", "numba", "dask", "ale_py"} & set(sys.modules)
assert gymnasium.wrappers.TimeLimit is time_limit_class
assert "Compass-v0" in gymnasium.registry
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(
    ("name", "is_override_applied"),
    [
        ("CustomLayoutPolicy", lambda network: network.head.cell.layout.angles[0] > 1.5),
        ("CustomHeadPolicy", lambda network: network.head.steps == 4),
        ("CustomEncoderPolicy", lambda network: network.features_extractor.features_dim == 2 * 3 * 4 * 4 + 1),
    ],
)
def test_example_subclass_applies_override_and_learns(name, is_override_applied):
    example = runpy.run_path(str(ROOT / "examples" / "customise.py"))
    model, mean_return = example["train_and_evaluate"](example[name])
    assert is_override_applied(model.q_net)
    assert is_override_applied(model.q_net_target)
    assert mean_return > 1.2  # reaching the goal every time gives about 1.7, and never reaching it at most 0.7


PAGES = {page.name: page.read_text("utf-8") for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}


@pytest.mark.parametrize("page", [name for name, text in PAGES.items() if "```python" in text])
def test_docs_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    examples = re.findall(r"```python\n(.*?)```", PAGES[page], re.DOTALL)
    namespace = {"__name__": "docs"}
    assert examples
    for example in examples:
        exec(example, namespace)


@pytest.mark.parametrize(
    "module", ["", ".policies", ".ring", ".ssp", ".search", ".wrappers", ".buffers", ".inspection"]
)
def test_every_public_name_has_a_docstring_for_the_api_reference(module):
    package = importlib.import_module(f"sb3_ringattractor{module}")
    assert [name for name in package.__all__ if not getattr(package, name).__doc__] == []


def test_tutorial_commands_run(project_directory, monkeypatch):
    """Later flags override the tutorial's own, to shorten each command."""
    shorter_flags = {
        "train": ["-n", "256"],
        "inspect": ["--steps", "2"],
        "compare": ["--seeds", "1", "--steps", "200", "--workers", "1"],
        "report": [],
    }
    commands = re.findall(r"^(?:rl_zoo3|sb3-ring) .*", PAGES["tutorial.md"], re.MULTILINE)
    for program, subcommand, *arguments in map(str.split, commands):
        monkeypatch.setattr(sys, "argv", [program, subcommand, *arguments, *shorter_flags[subcommand]])
        (entry_point,) = entry_points(group="console_scripts", name=program)
        entry_point.load()()
    expected_files = ["inspection/play.gif", "tutorial/report.html", "paper/curves.pdf", "paper/scores.tex"]
    assert [name for name in expected_files if not (project_directory / "logs" / name).exists()] == []


def test_kernels_compile_without_a_writable_cache_directory(tmp_path):
    (tmp_path / "kernel.py").write_text(
        "from sb3_ringattractor.jit import compile_kernel\nprint(compile_kernel()(lambda x: x + 1)(41))"
    )
    # A file blocks a directory of the same name, even for root.
    (tmp_path / "__pycache__").touch()
    blocking_file = tmp_path / "home"
    blocking_file.touch()
    environment = os.environ | dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), str(blocking_file))
    assert subprocess.check_output([sys.executable, tmp_path / "kernel.py"], env=environment, text=True) == "42\n"
