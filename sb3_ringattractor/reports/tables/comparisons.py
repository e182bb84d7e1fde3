"""Tables that test for differences between agents."""

from collections import defaultdict
from itertools import combinations

import numpy as np

from sb3_ringattractor.reports import significance
from sb3_ringattractor.reports.tables.cells import Table, format_estimate, format_number
from sb3_ringattractor.studies.results import EnvAgent, Results

MAX_ALL_PAIRS_AGENTS = 20  # keeps the size of a report linear in the number of runs
VARIANCE_COLUMNS = ("Variance", "Ratio", "Levene's p")
VARIANCE_NOTE = (
    "The ratio and Levene's test (on medians, Holm-adjusted over the table) compare each agent with the first on that "
    "environment."
)

_TOO_FEW_SEEDS = "too few seeds to tell"
_MIN_LEVENE_SEED_COUNT = 5


def build_improvement_table(results: Results) -> Table:
    """Tabulate, for pairs of agents, the probability of improvement and the verdict of a permutation test."""
    compares_all_pairs = len(results.agents) <= MAX_ALL_PAIRS_AGENTS
    shared_envs: dict[tuple[str, str], list[str]] = defaultdict(list)
    for env, agents in results.agents_by_env.items():
        agent_pairs = combinations(agents, 2) if compares_all_pairs else ((agents[0], agent) for agent in agents[1:])
        for agent_pair in agent_pairs:
            shared_envs[agent_pair].append(env)
    pair_scores = [
        ([results.scores[env, a] for env in envs], [results.scores[env, b] for env in envs])
        for (a, b), envs in shared_envs.items()
    ]
    comparisons = significance.compare_pairs(pair_scores)
    rows = []
    for ((a, b), envs), scores, comparison in zip(shared_envs.items(), pair_scores, comparisons, strict=True):
        probability = format_estimate(significance.estimate_improvement_probability(*scores), format_spec=".2f")
        p_value = "" if np.isnan(comparison.p_value) else f"{comparison.p_value:.2g}"
        rows.append([a, b, str(len(envs)), probability, p_value, _format_verdict(a, b, comparison)])
    note = (
        "The probability that a run of A outscores a run of B, averaged over the environments that both have, with a "
        "conservative 95% interval. The verdict is from a permutation test, with p Holm-adjusted over the table."
    )
    if not compares_all_pairs:
        note += f" With more than {MAX_ALL_PAIRS_AGENTS} agents, A is always the first agent on an environment."
    header = ["A", "B", "Environments", "P(A > B)", "Adjusted p", "Verdict"]
    return Table("improvement", "Probability of improvement", header, rows, note, text_column_count=2)


def build_variance_table(results: Results) -> Table:
    """Tabulate the variance of each agent's final scores across seeds."""
    variance_cells = format_variances(results, results.scores)
    rows = [[results.short_names[env], agent, *cells] for (env, agent), cells in variance_cells.items()]
    header = ["Environment", "Agent", *VARIANCE_COLUMNS]
    return Table("variance", "Variance across seeds", header, rows, VARIANCE_NOTE, text_column_count=2)


def format_variances(results: Results, values: dict[EnvAgent, np.ndarray]) -> dict[EnvAgent, list[str]]:
    """Return the cells of `VARIANCE_COLUMNS` for each (environment, agent) that has at least two `values`."""
    cells = {}
    p_values = {}
    for env, agents in results.agents_by_env.items():
        pairs = [(env, agent) for agent in agents if len(values.get((env, agent), ())) > 1]
        if not pairs:
            continue
        baseline = values[pairs[0]]
        baseline_variance = baseline.var(ddof=1)
        baseline_varies = np.ptp(baseline) > 0
        cells[pairs[0]] = [format_number(baseline_variance), "", ""]
        for pair in pairs[1:]:
            variance = values[pair].var(ddof=1)
            ratio = format_number(variance / baseline_variance) if baseline_varies else "undefined"
            cells[pair] = [format_number(variance), ratio, _TOO_FEW_SEEDS]
            if min(len(values[pair]), len(baseline)) >= _MIN_LEVENE_SEED_COUNT:
                p_values[pair] = significance.compute_levene_p_value(values[pair], baseline)
    for pair, p_value in zip(p_values, significance.adjust_p_values(list(p_values.values())), strict=True):
        cells[pair][-1] = "undefined" if np.isnan(p_value) else f"{p_value:.2g}"
    return cells


def _format_verdict(a: str, b: str, comparison: significance.Comparison) -> str:
    if comparison.a_is_better:
        return f"{a} is better"
    if comparison.b_is_better:
        return f"{b} is better"
    return _TOO_FEW_SEEDS if comparison.underpowered else "no clear difference"
