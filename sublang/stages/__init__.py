"""The stages of a run. Each reuses its folder if it can, and mirrors it to a child run in MLflow."""
