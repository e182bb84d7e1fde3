import pytest

from sb3_ringattractor.studies import result_tables
from sb3_ringattractor.studies.results import Results
from sb3_ringattractor.studies.study import StudyError

HEADER = "env,agent,seed,steps,score,cpu_seconds\n"


def read_results(directory, runs):
    """Write `runs`, each (env, seed, score) for the agent "a", to `directory` and read them."""
    rows = "".join(f"{env},a,{seed},100,{score},1\n" for env, seed, score in runs)
    (directory / "runs.csv").write_text(HEADER + rows)
    return Results(directory)


def test_score_matrix_has_only_seeds_finished_on_every_env(tmp_path):
    results = read_results(tmp_path, [("Y", 0, 1), ("Y", 1, 2), ("X", 0, 3), ("X", 1, "")])
    assert results.score_matrix("a").tolist() == [[1, 3]]


def test_short_names_apply_only_to_unambiguous_ale_ids(tmp_path):
    unchanged_envs = ["ALE/Pong-v5", "PongNoFrameskip-v4", "CartPole-v1", "my label"]
    results = read_results(
        tmp_path, [(env, 0, 1) for env in ["ALE/Boxing-v5", "TennisNoFrameskip-v4", *unchanged_envs]]
    )
    assert list(results.short_names.values()) == ["Boxing", "Tennis", *unchanged_envs]


def test_row_limit_applies_across_chunks(tmp_path, monkeypatch):
    monkeypatch.setattr(result_tables, "_CHUNK_ROW_COUNT", 2)
    monkeypatch.setattr(result_tables, "MAX_RUNS", 5)
    runs = [("X", seed, seed) for seed in range(6)]
    assert read_results(tmp_path, runs[:5]).scores["X", "a"].tolist() == [0, 1, 2, 3, 4]
    with pytest.raises(StudyError, match="more than 5 rows"):
        read_results(tmp_path, runs)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("env,agent\nX,a\n", "columns named seed"),
        (HEADER + "X,a,0,1,high,1\n", "column score"),
        (HEADER + "X,a,0,1,2,1\n" * 2, "lists a run twice"),
        (HEADER + "X,,0,1,2,1\n", "cannot be empty"),
        ("", "Cannot read"),
    ],
)
def test_malformed_runs_file_raises_study_error(tmp_path, text, message):
    (tmp_path / "runs.csv").write_text(text)
    with pytest.raises(StudyError, match=message):
        Results(tmp_path)
