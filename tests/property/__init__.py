"""Ordinary tables, sent through every route to a fit and judged against exact arithmetic.

`tables` draws them and `real` loads them, `design` and `oracle` give the right answers, `routes`
gets gramfit's, `judge` compares the two, and `runner` counts. pytest runs a few hundred tables;
``python -m tests.property --help`` describes the long form.
"""
