"""Tables that compare Atari 100K results with published scores."""

from collections.abc import Iterator, Mapping

import numpy as np

from sb3_ringattractor.reports import statistics
from sb3_ringattractor.reports.env_groups import EnvGroup, group_envs
from sb3_ringattractor.reports.tables.cells import Table, format_estimate, format_number
from sb3_ringattractor.studies.reference import (
    PUBLISHED_AGENTS,
    REFERENCE_COLUMNS,
    RING_PAPER_COLUMNS,
    load_ring_paper_scores,
)
from sb3_ringattractor.studies.results import EnvAgent, Results

MAX_AGENT_COLUMNS = 40  # keeps the size of a report linear in the number of runs

_AGGREGATES = {"Mean": statistics.estimate_mean, "Median": statistics.estimate_median, "IQM": statistics.estimate_iqm}
_RING_PAPER_NOTE = (
    "The ring types and the columns from Human to EffZeroRA are from the slides of Saura et al. (2025). EffZero is "
    "EfficientZero as published; the rerun and EffZeroRA, which has the ring, are the authors' own runs. The slides' "
    "SPR score for RoadRunner, 669.1, is a misprint and is corrected here. The last two rows are computed from the "
    "games above, so they differ from the slides' own aggregates."
)


def build_aggregate_tables(results: Results, areas: Mapping[EnvAgent, np.ndarray]) -> Iterator[Table]:
    """Yield a table of human-normalised aggregates for each set of games, then for those that were not tuned on."""
    games = list(results.references)
    untuned_games = [env for env in games if env not in results.tuned_on]
    reported_game_sets: list[list[str]] = []
    for noun, envs in (("game", games), ("untuned game", untuned_games)):
        for group in group_envs(results, envs, results.agents):
            if group.envs in reported_game_sets:
                continue
            reported_game_sets.append(group.envs)
            name = "aggregates" if len(reported_game_sets) == 1 else f"aggregates{len(reported_game_sets)}"
            plural_suffix = "s" if len(group.envs) > 1 else ""
            title = f"Human-normalised score on {len(group.envs)} {noun}{plural_suffix}"
            yield _build_aggregate_table(results, areas, group, name, title)


def build_published_table(results: Results) -> Table:
    """Tabulate each agent's mean score per game beside the scores of published agents."""
    agents = results.agents[:MAX_AGENT_COLUMNS]
    rows = [
        [_format_game(results, env), *_format_agent_means(results, env, agents), *map(format_number, reference)]
        for env, reference in results.references.items()
    ]
    header = ["Game", *agents, *(column.title for column in REFERENCE_COLUMNS.values())]
    sources = "; ".join(f"{column.title}: {column.source}" for column in REFERENCE_COLUMNS.values())
    note = f"{sources}. The published agents' scores come from reprints."
    return Table("published", "Beside the published scores", header, rows, note)


def build_ring_paper_table(results: Results) -> Table:
    """Reproduce the Atari table of Saura et al. (2025) for the study's games, with a further column per agent."""
    paper_table = load_ring_paper_scores()
    paper_rows = {
        env: paper_table.loc[reference.name]
        for env, reference in results.references.items()
        if reference.name in paper_table.index
    }
    games = list(paper_rows)
    agents = results.agents[:MAX_AGENT_COLUMNS]
    published_columns = [{env: results.references[env]["human"] for env in games}]
    published_columns += [{env: paper_rows[env][key] for env in games} for key in RING_PAPER_COLUMNS]

    rows = []
    for env in games:
        published_cells = [format_number(column[env]) for column in published_columns]
        agent_cells = _format_agent_means(results, env, agents)
        rows.append([_format_game(results, env), paper_rows[env]["ring"], *published_cells, *agent_cells])
    if games:
        agent_columns = [
            {env: results.scores[env, agent].mean() for env in games if (env, agent) in results.scores}
            for agent in agents
        ]
        for aggregate in ("Mean", "Median"):
            cells = [
                _format_aggregate(results, aggregate, column) if len(column) == len(games) else "incomplete"
                for column in (*published_columns, *agent_columns)
            ]
            rows.append([f"Human-normalised {aggregate.lower()}", "", *cells])
    header = ["Game", "Ring", "Human", *RING_PAPER_COLUMNS.values(), *agents]
    return Table("ring_paper", "Beside the ring paper's table", header, rows, _RING_PAPER_NOTE, text_column_count=2)


def _build_aggregate_table(
    results: Results, areas: Mapping[EnvAgent, np.ndarray], group: EnvGroup, name: str, title: str
) -> Table:
    seeds = results.get_column("seed")
    rows = []
    for agent in group.agents:
        pairs = [(env, agent) for env in group.envs]
        row = [agent, *(_format_run_aggregate(results, key, results.scores, seeds, pairs) for key in _AGGREGATES)]
        has_every_curve = all(len(areas.get(pair, ())) == len(seeds[pair]) for pair in pairs)
        row.append(_format_run_aggregate(results, "IQM", areas, seeds, pairs) if has_every_curve else "")
        rows.append(row)
    for key in PUBLISHED_AGENTS:
        published_scores = {env: results.references[env][key] for env in group.envs}
        mean = _format_aggregate(results, "Mean", published_scores)
        median = _format_aggregate(results, "Median", published_scores)
        rows.append([f"{REFERENCE_COLUMNS[key].title} (published)", mean, median, "", ""])  # an IQM needs each run
    game_names = ", ".join(results.short_names[env] for env in group.envs)
    note = (
        "0 is random play and 1 is human. The last column aggregates the area under the learning curve, and the others "
        f"the final score. The 95% intervals are over seeds, for these games: {game_names}."
    )
    return Table(name, title, ["Agent", *_AGGREGATES, "IQM of area"], rows, note)


def _format_run_aggregate(
    results: Results,
    aggregate: str,
    raw_values: Mapping[EnvAgent, np.ndarray],
    seeds: Mapping[EnvAgent, np.ndarray],
    pairs: list[EnvAgent],
) -> str:
    """Human-normalise the `raw_values` of each run of `pairs`, and format their `aggregate`, a key of `_AGGREGATES`."""
    estimate = _AGGREGATES[aggregate]
    scores = [results.get_human_normalized_scores(env, raw_values[env, agent]) for env, agent in pairs]
    scores_by_seed = []
    if not statistics.has_enough_seeds(scores):
        scores_by_seed = _split_by_seed(scores, [seeds[pair] for pair in pairs])
    return format_estimate(estimate(scores), [estimate(seed_scores).value for seed_scores in scores_by_seed], ".3f")


def _split_by_seed(scores: list[np.ndarray], seeds: list[np.ndarray]) -> list[list[np.ndarray]]:
    """For each seed that every game has, return its score on each game. Both arguments have an array per game."""
    common_seeds = sorted(set.intersection(*map(set, seeds)))
    return [
        [game_scores[game_seeds == seed] for game_scores, game_seeds in zip(scores, seeds, strict=True)]
        for seed in common_seeds
    ]


def _format_aggregate(results: Results, aggregate: str, mean_scores: Mapping[str, float]) -> str:
    """Human-normalise the raw `mean_scores` of each game, and format their `aggregate`, a key of `_AGGREGATES`."""
    scores = [results.get_human_normalized_scores(env, np.array([score])) for env, score in mean_scores.items()]
    return f"{_AGGREGATES[aggregate](scores).value:.3f}"


def _format_game(results: Results, env: str) -> str:
    name = results.short_names[env]
    return f"{name} (tuned on)" if env in results.tuned_on else name


def _format_agent_means(results: Results, env: str, agents: list[str]) -> Iterator[str]:
    for agent in agents:
        if (env, agent) in results.scores:
            yield format_number(results.scores[env, agent].mean())
        elif (env, agent) in results.planned_run_counts:
            yield "missing"
        else:
            yield "not run"
