algorithm: PPO
env_id: ToolIncident-v1
reward: regret
gamma: 0.0 # a regret already counts all that an action leads to
regret_power: 0.5
steps: 1000000
n_envs: 256
anneal: true
hyperparameters:
  n_steps: 32
  batch_size: 1024
  n_epochs: 4
  learning_rate: 0.003
  ent_coef: 0.06
  policy_kwargs: { net_arch: { pi: [128, 128], vf: [64, 64] } }
