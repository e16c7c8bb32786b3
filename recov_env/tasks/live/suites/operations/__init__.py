"""The suites `operations` and `operations-easy`, generated from four small services."""
