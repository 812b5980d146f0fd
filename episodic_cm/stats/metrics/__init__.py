"""What is the score? Each metric, and the keys by which users ask for one."""
