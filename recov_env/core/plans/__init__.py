"""The plan model: a whole task, step by step under a budget, as in ToolRecovery-v0."""
