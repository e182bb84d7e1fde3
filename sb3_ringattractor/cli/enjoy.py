"""The `sb3-ring enjoy` command."""

import sys

from sb3_ringattractor.cli.zoo_command import import_named_modules, parse_zoo_flags
from sb3_ringattractor.zoo.local_modules import add_working_directory_to_sys_path


def enjoy() -> None:
    """Run the Zoo's enjoy. --folder defaults to logs, where train writes."""
    sys.argv[1:1] = ["--folder", "logs"]
    add_working_directory_to_sys_path()
    import_named_modules(parse_zoo_flags())

    from sb3_ringattractor.zoo.commands import run_enjoy

    run_enjoy()
