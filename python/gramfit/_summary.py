"""A fit's report, as text and as HTML."""

import html
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gramfit._fields import Floats

if TYPE_CHECKING:
    from gramfit._fit import Fit


class Section(NamedTuple):
    """One target's part of a report."""

    title: str
    facts: list[tuple[str, str]]
    table: list[list[str]]  # the first row is the header


class Summary(str):
    """The text of a report. A notebook shows it as tables instead."""

    _sections: list[Section]

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return "\n".join(map(_as_html, self._sections))


def coefficient_columns(fit: "Fit", level: float) -> dict[str, Floats]:
    """The columns of the coefficient table, each of shape (parameters, targets)."""
    columns = {"coef": fit.params}
    if not fit._why_not_plain():
        low, high = np.moveaxis(fit.conf_int(level), -1, 0)
        columns |= {
            "stderr": fit.stderr,
            "t": fit.tvalues,
            "p": fit.pvalues,
            "low": low,
            "high": high,
        }
    return {name: values.reshape(len(values), -1) for name, values in columns.items()}


def summarise(fit: "Fit", level: float) -> Summary:
    columns = coefficient_columns(fit, level)
    tail = 50 * (1 - level)
    headers = {"stderr": "std err", "low": f"{tail:.4g}%", "high": f"{100 - tail:.4g}%"}
    sections = []
    for k, target in enumerate(fit.target_names):
        table = [["", *(headers.get(name, name) for name in columns)]]
        for j, term in enumerate(fit.param_names):
            cells = (f"{v[j, k]:.{3 if name in ('t', 'p') else 6}g}" for name, v in columns.items())
            table.append([term, *cells])
        sections.append(Section(f"{target}, by {fit._method}", _facts(fit, k), table))
    summary = Summary("\n\n".join(map(_as_text, sections)))
    summary._sections = sections
    return summary


def _facts(fit: "Fit", target: int) -> list[tuple[str, str]]:
    model = fit._model
    facts = [("rows", f"{fit.n_rows:,}")] if hasattr(fit, "n_rows") else []
    facts += [("rows dropped as missing", f"{fit.n_dropped:,}")] * bool(fit.n_dropped)
    facts += [(name, f"{value:g}") for name, value in (("l2", model.l2), ("l1", model.l1)) if value]
    facts += [("constraint", "non-negative")] * model.positive
    if fit._method != "least_squares":
        facts += [("steps", f"{fit.n_iter:,}"), ("converged", "yes" if fit.converged else "no")]
    if not fit._why_not_plain():
        facts += [("rank", f"{fit.rank} of {len(fit.coef)}")] * (fit.rank < len(fit.coef))
        facts += [("residual df", f"{fit.df_resid:,}"), ("covariance", fit.cov_type)]
    measures = {
        "R²" if model.intercept else "R² (uncentred)": "r2",
        "adjusted R²": "r2_adjusted",
        "residual sd": "sigma",
        "F": "fvalue",
        "p of F": "f_pvalue",
        "AIC": "aic",
        "BIC": "bic",
    }
    for label, member in measures.items():
        if hasattr(fit, member):
            facts.append((label, f"{np.atleast_1d(getattr(fit, member))[target]:.6g}"))
    return facts


def _aligned(rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows
    ]


def _as_text(section: Section) -> str:
    header, *body = _aligned(section.table)
    facts = _aligned([list(fact) for fact in section.facts])
    return "\n".join([section.title, "", header, "-" * len(header), *body, "", *facts])


def _as_html(section: Section) -> str:
    def row(cells: list[str] | tuple[str, str], tag: str = "td") -> str:
        label, *rest = map(html.escape, cells)
        return f"<tr><th>{label}</th>{''.join(f'<{tag}>{cell}</{tag}>' for cell in rest)}</tr>"

    header, *body = section.table
    # The classes keep a notebook's MathJax from reading dollar signs in names as formulas.
    return (
        '<div class="tex2jax_ignore mathjax_ignore">'
        f"<table><caption>{html.escape(section.title)}</caption>"
        f"<thead>{row(header, 'th')}</thead><tbody>{''.join(map(row, body))}</tbody></table>"
        f"<table>{''.join(map(row, section.facts))}</table></div>"
    )
