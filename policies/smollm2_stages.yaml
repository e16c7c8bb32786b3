# A small local model for the stages of `recov pipeline`.
backend: transformers
model: HuggingFaceTB/SmolLM2-135M-Instruct
max_tokens: 64
concurrency: 32
