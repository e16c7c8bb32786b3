# A small model behind `scripts/serve`.
backend: openai
base_url: http://127.0.0.1:8000/v1
model: ibm-granite/granite-4.0-350m # the name that a stored run knows it by
template: {enable_thinking: false} # for a model that can reason, such as SmolLM3
max_tokens: 256
score_cut_replies: true # the limit is part of the agent
max_replies: 24
concurrency: 4
timeout: 900 # a CPU can take minutes over its first prompts
