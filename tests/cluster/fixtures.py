"""Fixtures for the servers that tests start."""
