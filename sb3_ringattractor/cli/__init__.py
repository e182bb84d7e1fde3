"""The `sb3-ring` command. Each subcommand defers its heavy imports, so that `--help` is fast."""

import io
import sys
from pathlib import Path

import tyro

from sb3_ringattractor.checks import UserError
from sb3_ringattractor.cli.compare import compare
from sb3_ringattractor.cli.enjoy import enjoy
from sb3_ringattractor.cli.export import export
from sb3_ringattractor.cli.inspect import inspect
from sb3_ringattractor.cli.pretrained import pretrained
from sb3_ringattractor.cli.report import report
from sb3_ringattractor.cli.train import train
from sb3_ringattractor.zoo.local_modules import add_module_directory

# These parse `sys.argv` themselves, with the Zoo's own parser.
_ZOO_COMMANDS = {"train": train, "enjoy": enjoy}


def main() -> None:
    """Run the subcommand that `sys.argv` names. A `UserError` or `OSError` exits with its message and no traceback."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # on Windows, redirected output is in a code page
    add_module_directory(Path.cwd())
    try:
        _run_subcommand()
    except KeyboardInterrupt:
        sys.exit("Interrupted. Finished work is kept: run the command again to resume.")
    except (OSError, UserError) as error:
        sys.exit(f"error: {error}")


def _run_subcommand() -> None:
    if len(sys.argv) > 1 and sys.argv[1] in _ZOO_COMMANDS:
        command_name = sys.argv.pop(1)
        _ZOO_COMMANDS[command_name]()
        return
    tyro.extras.subcommand_cli_from_dict(
        {
            **_ZOO_COMMANDS,
            "compare": compare,
            "report": report,
            "export": export,
            "inspect": inspect,
            "pretrained": pretrained,
        },
        prog="sb3-ring",
        description="Ring-attractor and HexSSP agents for Stable-Baselines3.",
    )
