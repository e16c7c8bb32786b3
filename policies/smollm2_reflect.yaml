# ToolReflect-style: after a failed call, the model reflects on it and then corrects it.
backend: transformers
model: HuggingFaceTB/SmolLM2-135M-Instruct
mode: decision
agent: reflect
max_tokens: 32
concurrency: 32
