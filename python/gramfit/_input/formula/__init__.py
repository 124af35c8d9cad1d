"""Formulas. formulaic parses them and supplies the transforms; the core makes the columns."""

try:
    import formulaic  # noqa: F401
except ImportError as error:
    raise ImportError("a formula needs formulaic, from gramfit's extra 'formula'") from error
