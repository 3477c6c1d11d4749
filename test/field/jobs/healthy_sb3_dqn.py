# /// script
# requires-python = ">=3.11"
# dependencies = ["stable-baselines3==2.9.2", "gymnasium==1.4.0", "torch==2.16.0", "numpy==2.4.6"]
# ///
"""Stable-Baselines3 DQN on 1,024-float observations; its preallocated replay buffer fills and wraps."""

import sys

import gymnasium as gym
import numpy as np
from stable_baselines3 import DQN

buffer_size, total = map(int, sys.argv[1:]) if len(sys.argv) > 1 else (16_000, 20_000)
projection = np.random.default_rng(0).normal(size=(4, 1024)).astype("float32")
space = gym.spaces.Box(-np.inf, np.inf, (1024,), np.float32)
env = gym.wrappers.TransformObservation(gym.make("CartPole-v1"), lambda o: o @ projection, space)
model = DQN("MlpPolicy", env, buffer_size=buffer_size, seed=0)
model.learn(total)
print("check: buffer full", model.replay_buffer.full, "env steps", model.num_timesteps)
print("true steps:", model._n_updates)
