"""CPU seconds of a short training script with an empty numba cache, as after a fresh install, beside stock SB3's."""

import os
import subprocess
import sys
import tempfile

from timing import get_cpu_seconds

SCRIPTS = {
    "stock DQN": 'from stable_baselines3 import DQN; DQN("MlpPolicy", "CartPole-v1").learn(200)',
    "RingDQNPolicy with FrameReplayBuffer": """
from stable_baselines3 import DQN
from sb3_ringattractor.buffers import FrameReplayBuffer
from sb3_ringattractor.policies import RingDQNPolicy
DQN(RingDQNPolicy, "CartPole-v1", replay_buffer_class=FrameReplayBuffer).learn(200)
""",
    "OnlineActorCritic": """
from sb3_ringattractor import OnlineActorCritic
OnlineActorCritic("HexSSPPolicy", "CartPole-v1").learn(200)
""",
}

if __name__ == "__main__":
    for name, script in SCRIPTS.items():
        with tempfile.TemporaryDirectory() as cache_directory:
            environment = os.environ | {"NUMBA_CACHE_DIR": cache_directory, "OMP_NUM_THREADS": "1"}
            initial_cpu_seconds = get_cpu_seconds()
            subprocess.run([sys.executable, "-c", script], env=environment, check=True)
            print(f"{name:<40}{get_cpu_seconds() - initial_cpu_seconds:5.1f} s", flush=True)
