"""Programs that run in the sandbox. Each stands alone, on the standard library of Python 3.8."""
