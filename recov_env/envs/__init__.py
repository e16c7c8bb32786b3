"""The forms of the environment. Each is a thin layer over the plan model or the incident model."""
