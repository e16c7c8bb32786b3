algorithm: DQN
steps: 2000000
n_envs: 256
anneal: true
hyperparameters:
  learning_rate: 0.002
  batch_size: 2048
  buffer_size: 500000
  learning_starts: 20000
  train_freq: 1
  gradient_steps: 1
  target_update_interval: 20000
  exploration_fraction: 0.3
  exploration_final_eps: 0.15
