"""Gathering episodes, from a loop or from other runs, so that each counts once."""
