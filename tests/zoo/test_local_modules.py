import importlib
from pathlib import Path

import pytest

from sb3_ringattractor.zoo.local_modules import allow_modules


def test_only_named_modules_and_their_imports_are_importable(project_directory):
    Path("named_package").mkdir()
    Path("named_package/__init__.py").write_text("")
    Path("named_package/config.py").write_text(
        "import importlib, static_helper\n"
        "from pandas.compat._optional import import_optional_dependency\n"
        "VALUE = static_helper.VALUE + importlib.import_module('dynamic_helper').VALUE\n"
        "OPTIONAL = import_optional_dependency('unnamed_module', errors='ignore')"
    )
    for name in ("static_helper", "dynamic_helper", "unnamed_module"):
        Path(f"{name}.py").write_text("VALUE = 1")
    allow_modules(["named_package.config"])
    config = importlib.import_module("named_package.config")
    assert (config.VALUE, config.OPTIONAL) == (2, None)
    with pytest.raises(ModuleNotFoundError):
        importlib.import_module("unnamed_module")
