# For `recov grpo --start`, from a fine-tune on real tool calls. Sized for a CPU: raise `steps` and
# `batch_size` on a GPU.
tools: operations-easy
inject: 1
priors: false
max_replies: 12
steps: 8
batch_size: 1
group_size: 4
dtype: bfloat16 # float32 is faster on a CPU that lacks it
checkpoint_steps: 1
