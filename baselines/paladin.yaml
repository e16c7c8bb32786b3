# For `recov paladin train DATA --recipe`. Sized for a CPU: raise `steps` on a GPU.
model: HuggingFaceTB/SmolLM2-135M-Instruct
steps: 240
batch_size: 8
learning_rate: 0.001
recovery_weight: 1.0 # λ
rank: 16
alpha: 32
