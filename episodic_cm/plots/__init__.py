"""Figures. Each module loads its plotting library, so import them late."""
