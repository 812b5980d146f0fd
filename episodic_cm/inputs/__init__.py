"""What users hand over: each check on it, and its conversion to our data."""
