"""What the solvers return, and how it is pickled."""
