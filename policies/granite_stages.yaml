# A local model for the stages of `recov pipeline`.
backend: transformers
model: ibm-granite/granite-3.3-2b-instruct
max_tokens: 128
score_cut_replies: true # the limit is part of the agent
concurrency: 60 # up to 17 GB of memory, in the default float32
