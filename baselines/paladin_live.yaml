# For data from `recov paladin live-data`. Sized for a CPU: raise `steps` on a GPU.
model: ibm-granite/granite-4.0-350m
steps: 64
batch_size: 2
learning_rate: 0.001
prompt_gradient: false # the list of tools is most of each trajectory
dtype: bfloat16 # float32 is faster on a CPU that lacks it
checkpoint_steps: 8
retrieval: hybrid
