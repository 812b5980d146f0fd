"""Drawing episodes from a labelled data set."""
