"""Logs of messages on topics. Each format is read by its own library, which is an extra."""
