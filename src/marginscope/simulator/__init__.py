"""A simulated microscope and specimens with known truth, reached through a Micro-Manager .cfg."""
