"""Count vessels in a section from examples, and place them about the two main vessels."""
