"""The oracle, simplified into advice that an engineer can implement.

`incidents` gives each tool a schedule in seconds, from the incident model. `plans` makes a playbook
for whole tasks, from the plan model.
"""
