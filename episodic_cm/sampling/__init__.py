"""Drawing episodes: evenly, or where they tell most about the worst confusions."""
