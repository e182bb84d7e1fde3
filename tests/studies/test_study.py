import sys
from typing import TYPE_CHECKING

import gymnasium as gym
import pytest
from gymnasium.envs.classic_control import CartPoleEnv
from gymnasium.envs.registration import EnvSpec
from rl_zoo3.utils import ALGOS
from stable_baselines3 import A2C

from sb3_ringattractor.studies.plan import build_run_specs
from sb3_ringattractor.studies.study import StudyError, load_study

if TYPE_CHECKING:
    from decimal import Decimal


@pytest.fixture
def plan_study(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "meta_path", list(sys.meta_path))

    def plan_from_text(text):
        (tmp_path / "study.yml").write_text(text)
        return build_run_specs(load_study(tmp_path / "study.yml"), tmp_path)

    return plan_from_text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{agents: dqn_liner, envs: CartPole-v1}", "agent 'dqn_liner'. Did you mean 'dqn_linear'"),
        ("{agents: 'zoo:poo', envs: CartPole-v1}", "Did you mean 'zoo:ppo'"),
        ("{agents: dqn, envs: cartpole-v1}", "Did you mean 'CartPole-v1'"),
        ("{agents: dqn, envs: CartPole-v1, seed: 3}", "key 'seed'. Did you mean 'seeds'"),
        ("{agents: dqn, envs: CartPole-v1, tuned_on: null, seed: null}", "key 'seed'"),
        ("{agents: [{config: dqn, hyperparam: {}}], envs: CartPole-v1}", "Did you mean 'hyperparams'"),
        ("{agents: [{config: dqn, hyperparams: {gama: 1}}], envs: CartPole-v1}", "Did you mean 'gamma'"),
        ("{agents: dqn, envs: [{id: Compass-v0, kwargs: {n_heading: 8}}]}", "Did you mean 'n_headings'"),
        ("{agents: [{config: dqn, envs: CartPole}], envs: CartPole-v1}", "Did you mean 'CartPole-v1'"),
        ("{agents: 'dqn:absent.yml', envs: CartPole-v1}", "absent.yml does not exist"),
        ("{agents: 'zoo:dqn', envs: PongNoFrameskip-v4, steps: 1e5}", "would never train"),
        ("{agents: dqn, envs: ALE/Pong-v5, eval_episodes: 5}", "at least 30"),
        ("{agents: [dqn, dqn], envs: CartPole-v1}", "'dqn' appears 2 times"),
        ("{agents: [{config: dqn, name: '=1+1'}], envs: CartPole-v1}", "name"),
        ("{agents: [{config: dqn, name: '..'}], envs: CartPole-v1}", "name"),
        ("{agents: dqn, agents: a2c, envs: CartPole-v1}", "duplicate key"),
        ("{agents: dqn, envs: CartPole-v1, seeds: 0}", "seeds"),
        ("{agents: dqn, envs: CartPole-v1, seeds: 10000000000}", "at most"),
        ("{agents: dqn, envs: CartPole-v1, steps: true}", "steps"),
        ("{agents: dqn, envs: CartPole-v1, device: gpu}", "Unknown device 'gpu'"),
        ("{agents: [{config: dqn, hyperparams: {device: cpu}}], envs: CartPole-v1}", "key of the study"),
        ("agents: dqn\nenvs: CartPole-v1\nsteps: 50.000", "line 3: 50.000 is ambiguous: write 50000 or 50.0"),
        ("{agents: dqn, envs: CartPole-v1, steps: '50.000'}", "50.000 is ambiguous"),
        ("{agents: dqn, envs: CartPole-v1, steps: 50,000}", "50,000 is ambiguous"),
        ("{agents: dqn, envs: CartPole-v1, steps: 1.000.000}", "1.000.000 is ambiguous"),
        ("{agents: dqn, envs: CartPole-v1, steps: 50 000}", "50 000 is ambiguous"),
        ("{agents: dqn, envs: CartPole-v1, seeds: 1.000}", "1.000 is ambiguous"),
        ("{agents: dqn, envs: [{id: Compass-v0, kwargs: {max_episode_steps: 2.500}}]}", "2.500 is ambiguous"),
        ("{agents: [{config: dqn, hyperparams: {gamma: 0,99}}], envs: CartPole-v1}", "0,99 is ambiguous"),
        ("{agents: [{config: dqn, hyperparams: {buffer_size: 1.024}}], envs: CartPole-v1}", "must be an integer"),
        ("{agents: dqn, envs: [{id: FrozenLake-v1, kwargs: {is_slippery: 'false'}}]}", "is_slippery must be true or"),
        ("{agents: [{config: dqn, hyperparams: {policy_kwargs: {dueling: n}}}], envs: CartPole-v1}", "dueling must"),
        ("{agents: dqn, envs: CartPole-v1, eval_points: -1}", "eval_points: Input should be greater than or equal"),
        ("{agents: dqn, envs: CartPole-v1, eval_points: 101}", "eval_points: Input should be less than or equal"),
        ("{agents: dqn}", "envs: Field required"),
        ("", "must be a mapping"),
    ],
)
def test_invalid_study_raises_error_that_names_cause(plan_study, text, message):
    with pytest.raises(StudyError, match=message):
        plan_study(text)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_load_study_accepts_encodings_and_crlf(tmp_path, encoding):
    text = (
        "agents:\r\n- {config: dqn, hyperparams: {learning_rate: 1e-3}}\r\nenvs: A-v0, B-v0\r\nsteps: 5e4\r\nseeds:\r\n"
    )
    (tmp_path / "study.yml").write_bytes(text.encode(encoding))
    study = load_study(tmp_path / "study.yml", eval_episodes=7)
    assert study.agents[0].hyperparams == {"learning_rate": 0.001}
    assert [env.id for env in study.envs] == ["A-v0", "B-v0"]
    assert (study.steps, study.seeds, study.eval_episodes) == (50_000, [0, 1, 2, 3, 4], 7)


@pytest.fixture
def labelled_study_path(tmp_path):
    path = tmp_path / "study.yml"
    path.write_text(
        """
        agents:
          - {config: dqn, hyperparams: {gamma: 0.5}}
          - {config: a2c, name: narrow, envs: [compass8]}
          - dqn:first/custom.yml
        envs: [CartPole-v1, Acrobot-v1, {id: Compass-v0, name: compass8, kwargs: {n_headings: 8}}]
        tuned_on: [CartPole-v1, compass8]
        """
    )
    return path


def test_overrides_select_items_of_file_by_label(labelled_study_path):
    study = load_study(labelled_study_path, agents="narrow,dqn,ppo,dqn:second/custom.yml", envs="compass8,Pendulum-v1")
    assert [(agent.config, agent.hyperparams, agent.envs) for agent in study.agents] == [
        ("a2c", {}, ["compass8"]),
        ("dqn", {"gamma": 0.5}, None),
        ("ppo", {}, None),
        ("dqn:second/custom.yml", {}, None),
    ]
    assert [(env.id, env.kwargs) for env in study.envs] == [("Compass-v0", {"n_headings": 8}), ("Pendulum-v1", {})]
    assert study.tuned_on == ["compass8"]


def test_agent_has_no_runs_if_override_excludes_its_envs(labelled_study_path):
    study = load_study(labelled_study_path, agents="dqn,narrow", envs="Acrobot-v1")
    assert [(spec.agent, spec.env) for spec in build_run_specs(study)] == [("dqn", "Acrobot-v1")]
    with pytest.raises(StudyError, match="no runs: the envs of every agent exclude Acrobot-v1"):
        load_study(labelled_study_path, agents="narrow", envs="Acrobot-v1")


def test_misspelt_reference_is_rejected_despite_override(tmp_path):
    (tmp_path / "study.yml").write_text("{agents: dqn, envs: [CartPole-v1, Acrobot-v1], tuned_on: CartPol-v1}")
    with pytest.raises(StudyError, match="'CartPol-v1'"):
        load_study(tmp_path / "study.yml", envs="Acrobot-v1")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        *((word, False) for word in ("no", "No", "NO", "off", "Off", "false")),
        *((word, True) for word in ("yes", "on", "ON")),
        ("[no, {on: off, n: y}]", [False, {"on": False, "n": "y"}]),
        ("'off'", "off"),
        ("None", None),
        ("50_000", 50_000),
        ("1.125", 1.125),
        ("0.500", 0.5),
        ("[64,128]", [64, 128]),
        ("192.168.100.200", "192.168.100.200"),
    ],
)
def test_load_study_parses_scalar(tmp_path, text, expected):
    path = tmp_path / "study.yml"
    path.write_text(f"agents: [{{config: dqn, name: no}}]\nseeds: 1,2\nenvs: [{{id: A-v0, kwargs: {{key: {text}}}}}]")
    study = load_study(path)
    assert repr(study.envs[0].kwargs["key"]) == repr(expected)
    assert (study.agents[0].name, study.seeds) == ("no", [1, 2])


def test_ambiguous_number_in_zoo_config_raises_study_error(plan_study, tmp_path):
    (tmp_path / "custom.yml").write_text("default:\n  policy: MlpPolicy\n  n_timesteps: 50.000")
    with pytest.raises(StudyError, match=r"custom\.yml, line 3: 50\.000 is ambiguous"):
        plan_study("{agents: 'dqn:custom.yml', envs: CartPole-v1}")


def test_numeric_hyperparams_are_converted_to_expected_types(plan_study, tmp_path):
    (tmp_path / "custom.yml").write_text("default: {policy: MlpPolicy, n_timesteps: 5e4, learning_rate: 1e-3}")
    (spec,) = plan_study(
        "{agents: [{config: 'dqn:custom.yml', hyperparams: {buffer_size: 1e4, tau: '0.5'}}], envs: CartPole-v1}"
    )
    numbers = list(spec.description["hyperparams"].values())[1:]
    assert repr(numbers) == "[50000, 0.001, 10000, 0.5]"


@pytest.mark.parametrize(
    ("requested", "expected"), [("", ["cpu", "auto", "cpu"]), ("cuda:1", ["cuda:1", "cuda:1", "cpu"])]
)
def test_device_defaults_to_cpu_except_for_gpu_configs(plan_study, requested, expected):
    specs = plan_study(f"{{agents: [dqn, efficientzero_full, online], envs: CartPole-v1, device: {requested} }}")
    assert [spec.device for spec in specs] == expected


def test_fingerprint_depends_only_on_run_settings(plan_study):
    def get_fingerprint(agent="dqn", env="Compass-v0", other_keys=""):
        return plan_study(f"{{agents: [{agent}], envs: [{env}], {other_keys}}}")[0].fingerprint

    assert get_fingerprint() == get_fingerprint(
        "dqn, a2c", "Compass-v0, CartPole-v1", "seeds: 9, eval_points: 0, steps: 5e4, device: cuda"
    )
    changed = [
        get_fingerprint(),
        get_fingerprint("{config: dqn, hyperparams: {gamma: 0.5}}"),
        get_fingerprint(env="{id: Compass-v0, kwargs: {speed: 0.2}}"),
        get_fingerprint(other_keys="steps: 2000"),
        get_fingerprint(other_keys="eval_episodes: 3"),
        get_fingerprint(other_keys="eval_points: 3"),
    ]
    assert len(set(changed)) == len(changed)


def test_fingerprint_depends_on_modules_imported_by_config(plan_study, tmp_path):
    (tmp_path / "tuned_width.py").write_text("WIDTH = 8")
    (tmp_path / "tuned_agent.py").write_text(
        "import tuned_width\nfrom sb3_ringattractor.policies import RingDQNPolicy\n"
        "class Policy(RingDQNPolicy): pass\n"
        "hyperparams = {'default': {'policy': 'tuned_agent.Policy', 'n_timesteps': 500}}"
    )
    study = "{agents: ['dqn:tuned_agent.py', dqn], envs: CartPole-v1}"
    custom, built_in = plan_study(study)
    assert (custom.agent, list(custom.code.sources), built_in.code.sources) == (
        "tuned_agent",
        ["tuned_agent.py", "tuned_width.py"],
        {},
    )
    (tmp_path / "tuned_width.py").write_text("WIDTH = 16")
    edited_custom, edited_built_in = plan_study(study)
    assert edited_custom.fingerprint != custom.fingerprint
    assert edited_built_in.fingerprint == built_in.fingerprint


def test_annotations_may_name_types_that_are_not_imported(plan_study, monkeypatch):
    class AnnotatedEnv(CartPoleEnv):
        def __init__(self, gravity: Decimal | None = None):
            super().__init__()

    class AnnotatedA2C(A2C):
        def __init__(self, *args, retry_count: int = 1, floor: Decimal | None = None, **kwargs):
            super().__init__(*args, **kwargs)

    monkeypatch.setitem(gym.registry, "Annotated-v0", EnvSpec("Annotated-v0", AnnotatedEnv, max_episode_steps=9))
    monkeypatch.setitem(ALGOS, "a2c", AnnotatedA2C)
    text = "{agents: [{config: a2c, hyperparams: {retry_count: 1e3}}], envs: [{id: Annotated-v0, kwargs: {%s: 1}}]}"
    assert repr(plan_study(text % "gravity")[0].description["hyperparams"]["retry_count"]) == "1000"
    with pytest.raises(StudyError, match="Did you mean 'gravity'"):
        plan_study(text % "gravty")
