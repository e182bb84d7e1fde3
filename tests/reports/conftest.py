import pytest

from sb3_ringattractor.studies.results import Results


@pytest.fixture
def write_results(tmp_path):
    """Return a function that writes a study's CSV files to `tmp_path` and reads them as `Results`."""

    def write_files(scores, **points_by_file):
        """`scores` maps (env, agent) to a score per seed. Each other keyword names a file of curve points."""
        rows = [
            f"{env},{agent},{seed},100000,{score},60,abc"
            for (env, agent), seed_scores in scores.items()
            for seed, score in enumerate(seed_scores)
        ]
        (tmp_path / "runs.csv").write_text("\n".join(["env,agent,seed,steps,score,cpu_seconds,commit", *rows]), "utf-8")
        for name, points in points_by_file.items():
            (tmp_path / f"{name}.csv").write_text("\n".join(["env,agent,seed,step,score", *points]), "utf-8")
        return Results(tmp_path)

    return write_files
