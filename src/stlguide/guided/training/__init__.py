"""The offline stage: learning a guide from solved examples and from its own rollouts."""
