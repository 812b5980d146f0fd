"""Plain data: classes, episodes, and the checks on what users hand over."""
