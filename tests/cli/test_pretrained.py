from sb3_ringattractor.cli.pretrained import pretrained

BOXING = "dqn/BoxingNoFrameskip-v4"


def test_command_without_name_lists_agents(capsys):
    pretrained()
    assert BOXING in capsys.readouterr().out


def test_command_evaluates_agent(capsys):
    pretrained("online/CartPole-v1", episodes=1)
    assert "Mean: 500" in capsys.readouterr().out


def test_command_records_video(tmp_path):
    pretrained(BOXING, video=tmp_path / "boxing.mp4", steps=10)
    assert (tmp_path / "boxing.mp4").stat().st_size > 1000
