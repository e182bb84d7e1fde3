"""The `sb3-ring export` command."""

from pathlib import Path


def export(sources: list[Path], /, out: Path) -> None:
    """Write a study's tables and run records without its weights, for version control. compare can continue from them.

    Args:
        sources: Output directories of compare or export. Several parts of one study are merged.
        out: The directory to write. It may be one of the sources.
    """
    from sb3_ringattractor.studies.export import export_studies

    run_count = export_studies(sources, out)
    print(f"Exported {run_count} runs to {out}")
