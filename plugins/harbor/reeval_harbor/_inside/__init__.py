"""Programs that run in a task's image, on its Python 3.7 or newer, with only the standard library."""
