"""Batched Gumbel tree search (Danihelka et al. 2022) over any model."""

from sb3_ringattractor.search.gumbel import GumbelSearch, Prediction, SearchResult

__all__ = ["GumbelSearch", "Prediction", "SearchResult"]
