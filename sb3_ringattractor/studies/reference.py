"""Published Atari 100K scores: means over runs, without sticky actions."""

import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

import pandas as pd


class ReferenceColumn(NamedTuple):
    """The title of a column of published scores, and the publication that it comes from."""

    title: str
    source: str


REFERENCE_COLUMNS = {
    "random": ReferenceColumn("Random", "Wang et al. 2016, arXiv:1511.06581"),
    "human": ReferenceColumn("Human", "Wang et al. 2016, arXiv:1511.06581"),
    "der": ReferenceColumn("DER", "as re-evaluated by Agarwal et al. 2021, arXiv:2108.13264"),
    "drq_eps": ReferenceColumn("DrQ(ε)", "Agarwal et al. 2021, arXiv:2108.13264"),
    "spr": ReferenceColumn("SPR", "as re-evaluated by Agarwal et al. 2021, arXiv:2108.13264"),
    "efficientzero": ReferenceColumn("EfficientZero", "Ye et al. 2021, arXiv:2111.00210"),
    "bbf": ReferenceColumn("BBF", "replay ratio 8, Schwarzer et al. 2023, arXiv:2305.19452"),
}
PUBLISHED_AGENTS = [key for key in REFERENCE_COLUMNS if key not in ("random", "human")]
PUBLISHED_STEPS = 100_000

# The title of each agent's column in `load_ring_paper_scores`.
RING_PAPER_COLUMNS = {
    "curl": "CURL",
    "spr": "SPR",
    "efficientzero": "EffZero",
    "efficientzero_rerun": "EffZero (rerun)",
    "efficientzero_ring": "EffZeroRA",
}

_ALE_ID = re.compile(r"(?P<namespace>ALE/)?(?P<game>\w+?)(?P<variant>NoFrameskip|Deterministic)?-v\d")


@cache
def load_reference_scores() -> pd.DataFrame:
    """Return a row per game of the benchmark, with a column per key of `REFERENCE_COLUMNS`."""
    table = pd.read_csv(Path(__file__).with_name("atari100k_reference.csv"), index_col="game")
    return table[list(REFERENCE_COLUMNS)]


@cache
def load_ring_paper_scores() -> pd.DataFrame:
    """Return the Atari table of Saura et al. (2025), transcribed from the authors' slides.

    The slides' SPR score for RoadRunner, 669.1, is a misprint. This table has the SPR paper's 14,220.5.

    :return: A row per game, with the column `ring` ("Single" or "Double") and one per key of `RING_PAPER_COLUMNS`.
    """
    return pd.read_csv(Path(__file__).with_name("ring_paper_reference.csv"), index_col="game")


def parse_game_name(env_id: str) -> str | None:
    """Return the game of an ALE id, such as "Boxing" for "ALE/Boxing-v5", or None for any other `env_id`."""
    match = _ALE_ID.fullmatch(env_id)
    if match is None:
        return None
    is_ale_id = match["namespace"] or match["variant"] or match["game"] in load_reference_scores().index
    return match["game"] if is_ale_id else None


def get_reference_scores(env_id: str) -> pd.Series | None:
    """Return the row of `load_reference_scores` for `env_id`, or None if it is not one of the benchmark's 26 games."""
    game = parse_game_name(env_id)
    table = load_reference_scores()
    return table.loc[game] if game in table.index else None
