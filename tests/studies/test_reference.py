import pytest

from sb3_ringattractor.studies.reference import get_reference_scores, load_reference_scores, load_ring_paper_scores


def test_reference_scores_give_published_aggregates():
    table = load_reference_scores()
    normalised_scores = (table.spr - table.random) / (table.human - table.random)
    assert normalised_scores.mean() == pytest.approx(0.616, abs=1e-3)
    assert normalised_scores.median() == pytest.approx(0.396, abs=1e-3)


def test_reference_scores_are_found_by_any_ale_id():
    assert get_reference_scores("ALE/Boxing-v5").human == get_reference_scores("BoxingNoFrameskip-v4").human == 12.1
    assert get_reference_scores("CartPole-v1") is None


def test_ring_paper_quotes_published_efficientzero_scores():
    paper_scores = load_ring_paper_scores().efficientzero
    assert len(paper_scores) == 19
    assert paper_scores.equals(load_reference_scores().efficientzero[paper_scores.index])
