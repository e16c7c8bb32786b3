algorithm: PPO
steps: 2000000
n_envs: 256
anneal: true
hyperparameters:
  n_steps: 32
  batch_size: 1024
  n_epochs: 4
  learning_rate: 0.003
  gae_lambda: 0.8
  ent_coef: 0.02
