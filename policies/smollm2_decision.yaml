# A small local model that picks one of the eight actions. It runs on a CPU.
backend: transformers
model: HuggingFaceTB/SmolLM2-135M-Instruct
mode: decision
concurrency: 16
