"""Each command, put together from the passes and checks."""
