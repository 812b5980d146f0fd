"""The data itself: classes, episodes, and the immutable run that holds them."""
