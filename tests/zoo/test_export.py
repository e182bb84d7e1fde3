import subprocess
import sys

import numpy as np

from sb3_ringattractor import inspect_agent, load_pretrained, make_pretrained_env
from sb3_ringattractor.zoo.export import export_to_zoo

ENJOY_STEPS_BY_AGENT = {"a2c/CartPole-v1": 510, "dqn/BoxingNoFrameskip-v4": 10}


def test_stock_zoo_plays_and_fine_tunes_exported_agents(tmp_path):
    commands = []
    for name, enjoy_steps in ENJOY_STEPS_BY_AGENT.items():
        algorithm, env_id = name.split("/")
        model_path = export_to_zoo(name, tmp_path)
        arguments = ["--algo", algorithm, "--env", env_id, "-f", str(tmp_path)]
        config = f"sb3_ringattractor.zoo_configs.{algorithm}"
        commands.append(["enjoy", *arguments, "--no-render", "-n", str(enjoy_steps)])
        commands.append(["train", *arguments, "-n", "20", "-i", str(model_path), "--conf-file", config])
    script = f"import sys, rl_zoo3.cli\nfor sys.argv[1:] in {commands}: rl_zoo3.cli.main()"
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert "Episode Reward: 500" in output

    for name in ENJOY_STEPS_BY_AGENT:
        algorithm, env_id = name.split("/")
        tuned_model = type(load_pretrained(name)).load(tmp_path / algorithm / f"{env_id}_2" / f"{env_id}.zip")
        observation, _ = make_pretrained_env(name).reset()
        assert np.isfinite(inspect_agent(tuned_model, observation).value)
