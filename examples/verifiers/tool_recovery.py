"""The environment `tool-recovery`. verifiers loads only a top-level module, by its `__all__`."""

from recov_env.integrations.verifiers import RecoveryEnv, RecoveryHarness, RecoveryTaskset

__all__ = ["RecoveryEnv", "RecoveryHarness", "RecoveryTaskset"]
