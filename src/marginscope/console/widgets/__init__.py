"""The window and its parts. They pass clicks to the controller and draw what it holds."""
