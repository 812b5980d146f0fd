"""Measurements of the library: its speed, and how often it is right."""
