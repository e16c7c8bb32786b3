version: 1
model: m
steps: 5
recovery_weight: 0.5
