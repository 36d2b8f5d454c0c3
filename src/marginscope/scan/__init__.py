"""Plan, acquire and process a face. A live scan and files from disk share one pipeline."""
