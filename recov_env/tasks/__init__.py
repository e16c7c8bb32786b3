"""Where tasks come from: with a plan, or on live tools."""
