"""The model in text: real tool calls in, and results and errors out."""
