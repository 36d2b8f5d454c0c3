"""The operator's console. `controller.Console` does the work without Qt; `widgets` shows it."""
