# For data from `recov paladin live-data`. Sized for a CPU: raise `steps` on a GPU.
model: ibm-granite/granite-4.0-350m
steps: 32
batch_size: 4
learning_rate: 0.001
prompt_gradient: false # the list of tools is most of each trajectory
dtype: float32 # bfloat16 is faster on a CPU that has it
checkpoint_steps: 2
retrieval: hybrid
