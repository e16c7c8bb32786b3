# CRITIC-style: the model drafts each turn, critiques the draft, and revises it.
backend: transformers
model: HuggingFaceTB/SmolLM2-135M-Instruct
mode: decision
agent: critic
max_tokens: 32
concurrency: 32
