"""Several fits side by side, as a table for a paper."""

import re
from collections.abc import Iterable, Mapping
from itertools import chain
from typing import Any, Self

import numpy as np

from gramfit._options import integer
from gramfit._results.fit import Fit
from gramfit._results.parameter import position
from gramfit._results.summary import aligned

_STARS = (0.1, 0.05, 0.01)  # a p value gets one for each of these that it is below
_NOTE = "Standard errors in parentheses."
_STARS_NOTE = " * p < 0.1, ** p < 0.05, *** p < 0.01."
_LATEX = str.maketrans(
    {sign: "\\" + sign for sign in "&%$#_{}"}
    | {sign: "{" + sign + "}" for sign in "[]*"}  # which the line break before them would read
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "²": "$^2$", "χ": r"$\chi$"}
    | dict.fromkeys(map(chr, range(32)), " ")
)

Rows = list[list[str]]


class Comparison(str):
    """The text of a table of models. A notebook shows it as HTML instead.

    Examples
    --------
    >>> table = gf.compare([gf.least_squares([1, 2, 3, 4], [2, 4, 3, 6])])
    >>> table.to_latex().splitlines()[0]
    '\\\\begin{tabular}{lc}'
    """

    _blocks: list[Rows]  # the headings, the coefficients, and the facts
    _note: str
    _columns: dict[str, list[Any]]

    def __new__(
        cls, text: str, blocks: Iterable[Rows] = (), note: str = "", columns: Any = ()
    ) -> Self:
        table = super().__new__(cls, text)
        table._blocks, table._note, table._columns = list(blocks), note, dict(columns)
        return table

    def __repr__(self) -> str:
        return str(self)

    def to_latex(self) -> str:
        """Return a ``tabular`` with the rules of the package booktabs. Names stay text."""
        head, body, facts = self._blocks
        width = len(head[0])

        def line(cells: Iterable[str]) -> str:
            return " & ".join(cells) + r" \\"

        def text(row: list[str]) -> str:
            return line(cell.translate(_LATEX) for cell in row)

        def numbers(row: list[str]) -> str:
            return line([row[0].translate(_LATEX), *map(_latex_number, row[1:])])

        note = rf"\multicolumn{{{width}}}{{l}}{{\footnotesize {self._note.translate(_LATEX)}}}"
        return "\n".join(
            [
                *(rf"\begin{{tabular}}{{l{'c' * (width - 1)}}}", r"\toprule", *map(text, head)),
                *(r"\midrule", *map(numbers, body), r"\midrule", *map(text, facts)),
                *(r"\bottomrule", line([note]), r"\end{tabular}"),
            ]
        )

    def to_frame(self, backend: str = "pandas") -> Any:
        """Return the numbers unrounded, with a row for each model and term that is shown."""
        from gramfit._input.frames import to_frame

        return to_frame(self._columns, backend)

    def _repr_html_(self) -> str:
        import html

        def block(rows: Rows, part: str, tag: str) -> str:
            lines = (
                f"<tr><th>{label}</th>{''.join(f'<{tag}>{cell}</{tag}>' for cell in cells)}</tr>"
                for label, *cells in (map(html.escape, row) for row in rows)
            )
            return f"<{part}>{''.join(lines)}</{part}>"

        head, body, facts = self._blocks
        # The classes keep a notebook's MathJax from reading dollar signs in names as formulas.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><table>{block(head, "thead", "th")}'
            f"{block(body, 'tbody', 'td')}{block(facts, 'tbody', 'td')}</table>"
            f"<p>{html.escape(self._note)}</p></div>"
        )


def compare(
    fits: Iterable[Fit] | Mapping[Any, Fit],
    *,
    terms: Iterable[str] | Mapping[str, str] | None = None,
    digits: int = 4,
    stars: bool = True,
) -> Comparison:
    """Return a table with a column for each fit: coefficients, standard errors and measures of fit.

    Parameters
    ----------
    fits : list of Fit, or dict of heading to Fit
    terms : list of names, or dict of name to label, optional
        The parameters to show, in this order; by default all.
    digits : int
        The significant digits of each number.
    stars : bool
        Mark the p values below 0.1, 0.05 and 0.01.

    Examples
    --------
    >>> x, y = [1, 2, 3, 4, 5], [2, 4, 3, 6, 9]
    >>> fits = {"line": gf.least_squares(x, y), "curve": gf.least_squares(x, y, degree=2)}
    >>> gf.compare(fits).to_frame()["term"].tolist()
    ['intercept', 'x0', 'intercept', 'x0', 'x0^2']
    """
    digits, named = integer("digits", digits, 1, 17), _named(fits)
    known = list(dict.fromkeys(chain(*(fit.param_names for fit in named.values()))))
    wanted = known if terms is None else [terms] if isinstance(terms, str) else terms
    labels = {
        known[position(known, name)]: str(wanted[name]) if isinstance(wanted, Mapping) else name
        for name in wanted
    }
    head = [["", *named], ["", *(fit.target_names[0] for fit in named.values())]]
    body = [[text] for label in labels.values() for text in (label, "")]
    columns: dict[str, list[Any]] = {name: [] for name in ("model", "term", "coef", "stderr", "p")}
    for heading, fit in named.items():
        own = set(fit.param_names)
        for row, name in enumerate(labels):
            cells = "", ""
            if name in own:
                coef, stderr, _, p, *_ = (float(np.ravel(value)[0]) for value in fit[name])
                marks = "*" * sum(p < bound for bound in _STARS if stars)
                error = f"({_rounded(stderr, digits)})" if hasattr(fit, "stderr") else ""
                cells = _rounded(coef, digits) + marks, error
                for column, value in zip(
                    columns.values(), (heading, name, coef, stderr, p), strict=True
                ):
                    column.append(value)
            body[2 * row].append(cells[0])
            body[2 * row + 1].append(cells[1])
    each = [_facts(fit, digits) for fit in named.values()]
    listed = sorted(dict.fromkeys(chain(*each)), key=_place)
    facts = [[label, *(own.get(label, "") for own in each)] for label in listed]
    note = _NOTE + _STARS_NOTE * stars
    return Comparison(_as_text(head, body, facts, note), [head, body, facts], note, columns)


def _named(fits: Any) -> dict[str, Fit]:
    if isinstance(fits, Fit):
        raise TypeError("compare takes a list of fits, or a dict of heading to fit")
    pairs = fits.items() if isinstance(fits, Mapping) else enumerate(fits, 1)
    named = {str(key) if isinstance(fits, Mapping) else f"({key})": fit for key, fit in pairs}
    if not named:
        raise ValueError("there are no fits to compare")
    for heading, fit in named.items():
        if not isinstance(fit, Fit):
            raise TypeError(f"model {heading} is a {type(fit).__name__}, not a Fit")
        if len(fit.target_names) > 1:
            raise ValueError(f"model {heading} has several targets; compare a fit to each")
    return named


def _facts(fit: Fit, digits: int) -> dict[str, str]:
    facts = {f"{name} effects": "yes" for name in fit.effects}
    facts |= {"rows": f"{fit.n_rows:,}"} if hasattr(fit, "n_rows") else {}
    for member, label in (("r2", "R²"), ("r2_adjusted", "adjusted R²"), ("r2_within", "within R²")):
        if hasattr(fit, member):
            facts[label] = f"{np.ravel(getattr(fit, member))[0]:.{digits}f}"
    if hasattr(fit, "chi2"):
        facts["χ²"] = _rounded(np.ravel(fit.chi2)[0], digits)
        facts["residual df"] = f"{fit.df_resid:,}"
    for name, stage in getattr(fit, "first_stage", {}).items():
        facts[f"first-stage F of {name}"] = _rounded(stage.statistic, digits)
    if hasattr(fit, "cov_type"):
        facts["covariance"] = fit.cov_type
    return facts


def _place(label: str) -> tuple[bool, bool]:
    """Effects come first among the facts, and the covariance last."""
    return not label.endswith(" effects"), label == "covariance"


def _rounded(value: float, digits: int) -> str:
    """Trailing zeros are kept, and whole numbers of up to seven digits are written out."""
    text = f"{value:#.{digits}g}"
    return f"{value:.0f}" if "e+" in text and abs(value) < 1e7 else re.sub(r"\.(?!\d)", "", text)


def _latex_number(cell: str) -> str:
    number, marks = cell.strip("()*"), "*" * cell.count("*")
    if not number[-1:].isdigit():
        return cell
    significand, _, exponent = number.partition("e")
    number = significand + (rf" \times 10^{{{int(exponent)}}}" if exponent else "")
    return f"$({number})$" if "(" in cell else f"${number}{f'{{}}^{{{marks}}}' * bool(marks)}$"


def _as_text(head: Rows, body: Rows, facts: Rows, note: str) -> str:
    def overhang(cell: str) -> int:
        """Stars and the closing parenthesis hang to the right of the digits."""
        return len(cell) - len(cell.rstrip("*)"))

    room = max((overhang(cell) for row in body for cell in row[1:]), default=0)
    rows = [
        [label, *(cell + " " * (room - overhang(cell) * (block is body)) for cell in cells)]
        for block in (head, body, facts)
        for label, *cells in block
    ]
    lines = [line.rstrip() for line in aligned(rows)]
    rule = "-" * max(map(len, lines))
    first, last = len(head), len(head) + len(body)
    return "\n".join([*lines[:first], rule, *lines[first:last], rule, *lines[last:], rule, note])
