"""What is confused with what? Pairs of classes, and their rates."""
