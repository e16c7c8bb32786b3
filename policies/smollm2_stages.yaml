# A small local model for the stages of `recov pipeline`.
backend: transformers
model: HuggingFaceTB/SmolLM2-360M-Instruct
max_tokens: 48
concurrency: 32
