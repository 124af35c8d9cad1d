"""Side-by-side timings. Run `pytest bench`; `-k` chooses jobs, and `--scale` shrinks them."""
