"""The oracle, simplified into advice that an engineer can implement.

`per_tool` gives it in seconds, from the incident model. `distilling` makes a playbook for whole
tasks, from the plan model.
"""
