# Our variant of PALADIN, for data made with `--prompt brief --no-diagnoses`.
model: HuggingFaceTB/SmolLM2-135M-Instruct
steps: 320
batch_size: 8
balanced: true
dtype: bfloat16 # float32 is faster on a CPU that lacks it
retrieval: hybrid
