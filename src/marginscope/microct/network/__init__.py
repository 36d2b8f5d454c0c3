"""Training and prediction with nnU-Net v2. Only ``record`` and ``clock`` need no torch."""
