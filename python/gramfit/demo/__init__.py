"""Nine experiments with every solver: ``python -m gramfit.demo [--out DIR]``."""
