version: 1
model: m
steps: 5
group_size: 4
