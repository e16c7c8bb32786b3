"""Adapters that put `ToolRecoveryLive-v0` in other frameworks, one module for each."""
