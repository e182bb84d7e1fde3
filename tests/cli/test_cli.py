import io
import sys
from pathlib import Path

import pytest

from sb3_ringattractor import cli


@pytest.fixture
def run_cli(project_directory, monkeypatch):
    def run_command(command):
        monkeypatch.setattr(sys, "argv", ["sb3-ring", *command.split()])
        cli.main()

    return run_command


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("inspect model.zip", "model.zip is an SB3 zip outside a Zoo run's directory"),
        ("inspect missing.zip", "missing.zip does not exist"),
        ("inspect logs/dqn/Missing-v0_1", "No file or directory 'logs/dqn/Missing-v0_1' exists"),
        ("pretrained model.safetensors --video out.mp4", "sb3-ring inspect model.safetensors"),
        ("train --algo dqn --env CartPole-v1 --gym-packages missing", "Cannot import the gym package 'missing'"),
        ("train --algo dqn --env Cartpole-v1", "Unknown environment 'Cartpole-v1'. Did you mean 'CartPole-v1'"),
    ],
)
def test_error_message_names_cause(run_cli, command, message):
    Path("logs/dqn/CartPole-v1_1/CartPole-v1").mkdir(parents=True)
    for name in ("model.zip", "model.safetensors", "logs/dqn/CartPole-v1_1/CartPole-v1/config.yml"):
        Path(name).touch()
    with pytest.raises(SystemExit, match=message):
        run_cli(command)


def test_report_prints_to_cp1252_stream(run_cli, monkeypatch):
    Path("runs.csv").write_text("env,agent,seed,steps,score,cpu_seconds\nCartPole-v1,dqn_ε,0,100,30,1\n", "utf-8")
    stream = io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True)
    monkeypatch.setattr(sys, "stdout", stream)
    run_cli("report .")
    assert rb"dqn_\u03b5" in stream.buffer.getvalue()
    assert "dqn_ε" in Path("report.html").read_text("utf-8")


def test_default_output_directory_is_under_logs(run_cli, monkeypatch, capsys):
    monkeypatch.setattr(sys.modules["sb3_ringattractor.cli.compare"], "report", lambda directory: None)
    Path("results/trial").mkdir(parents=True)
    Path("results/trial/study.json").write_text("{}")
    Path("trial.yml").write_text("{agents: a2c, envs: CartPole-v1}")
    run_cli("compare trial.yml --max-runs 0")
    output = capsys.readouterr().out
    assert "0 of 5 runs are already finished in logs/trial" in output
    assert "pass --out results/trial" in output
