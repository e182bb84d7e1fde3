"""The `sb3-ring inspect` command."""

from pathlib import Path

from sb3_ringattractor.zoo.local_modules import import_gym_packages

_DPI = 110


def inspect(
    agent: str,
    /,
    out: Path = Path("inspection"),
    steps: int = 300,
    seed: int = 0,
    env: str | None = None,
    vec_normalize: Path | None = None,
    dimensions: tuple[int, int] | None = None,
    dimension_names: list[str] | None = None,
    gym_packages: list[str] | None = None,
) -> None:
    """Plot an agent's layout, ring weights, encoding and values, and record a video of it beside its ring.

    :param agent: A pretrained agent's name, a checkpoint file, an SB3 zip file, or a run directory.
    :param out: The output directory.
    :param steps: The video's length; 0 for no video.
    :param seed: The environment's seed.
    :param env: The environment's id, for a plain SB3 zip or a checkpoint that does not record it.
    :param vec_normalize: For a plain SB3 zip that was trained under VecNormalize, the file of its saved statistics.
    :param dimensions: The two observation dimensions of the value map (default: 0 1).
    :param dimension_names: The name of every observation dimension, for the axes.
    :param gym_packages: Modules to import that register your environment.
    """
    from sb3_ringattractor.cli.agent_source import open_agent
    from sb3_ringattractor.inspection import plot_agent, record_video

    import_gym_packages(gym_packages or ())
    model, vec_env, run_directory = open_agent(agent, "rgb_array" if steps else None, seed, env, vec_normalize)
    figures = plot_agent(model, vec_env, run_directory, dimensions, dimension_names, seed)
    out.mkdir(parents=True, exist_ok=True)
    for name, figure in figures.items():
        figure_path = out / f"{name}.png"
        figure.savefig(figure_path, dpi=_DPI)
        print(figure_path)
    if steps and vec_env.render_mode is None:
        print("No video: the environment does not support render_mode='rgb_array'")
    elif steps:
        video_path = out / "play.gif"
        record_video(model, vec_env, video_path, steps, seed)
        print(video_path)
