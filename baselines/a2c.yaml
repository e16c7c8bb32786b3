algorithm: A2C
steps: 2000000
n_envs: 256
anneal: true
hyperparameters:
  n_steps: 4
  learning_rate: 0.002
  gae_lambda: 0.8
  ent_coef: 0.02
  normalize_advantage: true
