"""Advice in the plan model: a playbook of fixed rules."""
