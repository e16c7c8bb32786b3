"""Live tools in other software: an adapter for each framework, and the Model Context Protocol."""
