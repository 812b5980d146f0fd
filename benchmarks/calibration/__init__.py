"""Checks of the intervals and tests against a known truth, one part in each module."""
