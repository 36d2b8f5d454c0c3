"""Training and prediction with nnU-Net v2. Only ``record`` can be imported without torch."""
