"""Score DAB immunohistochemistry, and check how well scores agree."""
