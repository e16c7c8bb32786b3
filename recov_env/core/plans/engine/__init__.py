"""The oracle and the simulator, compiled, on the tables generated from the rules."""
