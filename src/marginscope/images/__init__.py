"""Reading and writing images, slides and regions."""
