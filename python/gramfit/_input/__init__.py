"""From what the user passes to views that the core reads; `data.Reader` is the way in."""
