"""The `sb3-ring pretrained` command. Listing the agents does not need torch, so the other actions import it on use."""

from pathlib import Path

import numpy as np
from rich import box
from rich.console import Console
from rich.table import Table

from sb3_ringattractor.checkpoints.catalogue import get_pretrained_path, list_pretrained, read_record
from sb3_ringattractor.checks import UserError


def pretrained(
    name: str | None = None,
    /,
    episodes: int = 3,
    render: bool = False,
    video: Path | None = None,
    steps: int = 600,
    export: Path | None = None,
    seed: int = 0,
) -> None:
    """List the pretrained agents, or evaluate, record or export one.

    :param name: The agent, such as dqn/BoxingNoFrameskip-v4. Omit it to list the agents.
    :param episodes: The number of episodes to evaluate.
    :param render: Show the episodes in a window.
    :param video: Record a video in this .gif or .mp4 file instead of evaluating.
    :param steps: The video's length.
    :param export: Write the agent to this Zoo log directory instead of evaluating, for enjoy and --trained-agent.
    :param seed: The environment's seed.
    """
    if name is None:
        _print_agents()
        return
    if name not in list_pretrained() and Path(name).exists():
        raise UserError(
            f"{name} is a path, and pretrained takes only the name of a bundled agent. "
            f"For figures and a video of your own agent, run: sb3-ring inspect {name}"
        )
    if video is not None:
        _record_agent(name, video, steps, seed)
    if export is not None:
        from sb3_ringattractor.zoo.export import export_to_zoo

        print(export_to_zoo(name, export))
    if video is None and export is None:
        _evaluate_agent(name, episodes, render, seed)


def _print_agents() -> None:
    table = Table("Name", "Score", "95% interval", "Steps", "Seed", "Commit", box=box.SIMPLE_HEAD, show_edge=False)
    for name in list_pretrained():
        metadata = read_record(name)
        interval = " to ".join(f"{limit:.5g}" for limit in metadata["interval"])
        provenance = (str(metadata[key]) for key in ("steps", "seed", "commit"))
        table.add_row(name, f"{metadata['score']:.5g}", interval, *provenance)
    Console(width=120).print(table)


def _evaluate_agent(name: str, episode_count: int, render: bool, seed: int) -> None:
    if episode_count < 1:
        raise UserError(f"episodes must be at least 1, got {episode_count}")
    from stable_baselines3.common.evaluation import evaluate_policy

    from sb3_ringattractor.cli.agent_source import open_agent

    model, env, _ = open_agent(str(get_pretrained_path(name)), "human" if render else None, seed)
    metadata = read_record(name)
    returns, _ = evaluate_policy(model, env, episode_count, metadata["deterministic"], return_episode_rewards=True)
    env.close()
    scores = np.asarray(returns)
    recorded_episode_count = len(metadata["episode_scores"])
    print(f"Scores: {', '.join(f'{score:.5g}' for score in scores)}")
    print(f"Mean: {scores.mean():.5g}; recorded: {metadata['score']:.5g} over {recorded_episode_count} episodes")


def _record_agent(name: str, video_path: Path, step_count: int, seed: int) -> None:
    from sb3_ringattractor.cli.agent_source import open_agent
    from sb3_ringattractor.inspection import record_video

    model, env, _ = open_agent(str(get_pretrained_path(name)), "rgb_array", seed)
    record_video(model, env, video_path, step_count)
    print(video_path)
