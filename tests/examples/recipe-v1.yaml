version: 1
algorithm: PPO
steps: 1000
hyperparameters: {n_steps: 4}
