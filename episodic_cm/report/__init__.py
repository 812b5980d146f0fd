"""Reports: first the numbers, then their wording, then text or HTML."""
