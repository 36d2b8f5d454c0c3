"""ROC, agreement and group statistics."""
