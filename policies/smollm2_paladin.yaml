# PALADIN, with the adapter from `recov paladin train`. Remove `retrieval` to run without it.
backend: transformers
model: HuggingFaceTB/SmolLM2-135M-Instruct
adapter: ../runs/paladin/adapter
mode: decision
agent: paladin
retrieval: embeddings
max_tokens: 32
concurrency: 32
