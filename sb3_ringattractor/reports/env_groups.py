"""Chooses the sets of environments over which scores are aggregated."""

from collections.abc import Iterator
from typing import NamedTuple

from sb3_ringattractor.studies.results import Results

MAX_ENV_GROUPS = 28  # keeps the size of a report linear in the number of runs


class EnvGroup(NamedTuple):
    """A set of environments, and the agents that have a finished run on every one of them."""

    envs: list[str]
    agents: list[str]


def group_envs(results: Results, envs: list[str], agents: list[str]) -> Iterator[EnvGroup]:
    """Yield each distinct subset of `envs` that one of the `agents` has finished, largest first.

    Aggregates over different environments cannot be compared, so each subset gets its own table and panel.
    """
    included_envs = set(envs)
    subsets = (tuple(env for env in results.get_agent_envs(agent) if env in included_envs) for agent in agents)
    distinct_subsets = [subset for subset in dict.fromkeys(subsets) if subset]
    for subset in sorted(distinct_subsets, key=len, reverse=True)[:MAX_ENV_GROUPS]:
        complete_agents = [agent for agent in agents if all((env, agent) in results.scores for env in subset)]
        yield EnvGroup(list(subset), complete_agents)
