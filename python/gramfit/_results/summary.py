"""A fit's report, as text and as HTML."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from gramfit._arrays import Floats
from gramfit._results.estimate import Estimate

_MEASURES = {
    "r2": "R²",
    "r2_within": "within R²",
    "r2_adjusted": "adjusted R²",
    "sigma": "residual sd",
    "chi2": "χ²",
    "fvalue": "F",
    "f_pvalue": "p of F",
    "aic": "AIC",
    "bic": "BIC",
}
#: The members of a `Fit` that a report shows, where the fit has them.
MEMBERS = ["n_rows", "df_resid", "cov_type", "first_stage", *_MEASURES]

#: A factor with more dummies than this shows only its first few, so the other terms stay in sight.
_MOST_DUMMIES, _FIRST_DUMMIES = 20, 5


class Section(NamedTuple):
    """One target's part of a report."""

    title: str
    facts: list[tuple[str, str]]
    table: list[list[str]]  # the first row is the header


class Summary(str):
    """The text of a report. A notebook shows it as tables instead."""

    _sections: list[Any]  # plain tuples, so that a pickle names nothing private

    def __new__(cls, text: str, sections: Sequence[Section] = ()) -> Self:
        summary = super().__new__(cls, text)
        summary._sections = list(map(tuple, sections))
        return summary

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return "\n".join(_as_html(Section(*section)) for section in self._sections)


def summarise(
    estimate: Estimate, columns: dict[str, Floats], members: dict[str, Any], level: float
) -> Summary:
    model = estimate.model
    tail = 50 * (1 - level)
    headers = {"stderr": "std err", "low": f"{tail:.4g}%", "high": f"{100 - tail:.4g}%"}
    sections, hidden = [], _hidden_rows(model.factors())
    for k, target in enumerate(model.schema.target_names()):
        table = [["", *(headers.get(name, name) for name in columns)]]
        for j, term in enumerate(model.param_names()):
            if j in hidden:
                table += [[hidden[j], *[""] * len(columns)]] * bool(hidden[j])
                continue
            cells = (f"{v[j, k]:.{3 if name in ('t', 'p') else 6}g}" for name, v in columns.items())
            table.append([term, *cells])
        sections.append(
            Section(f"{target}, by {estimate.method}", _facts(estimate, members, k), table)
        )
    return Summary("\n\n".join(map(_as_text, sections)), sections)


def _hidden_rows(factors: dict[str, list[int]]) -> dict[int, str]:
    """The parameters that have no row, with a note in place of each factor's first."""
    hidden: dict[int, str] = {}
    for name, places in factors.items():
        if len(places) > _MOST_DUMMIES and places[-1] not in hidden:
            rest = places[_FIRST_DUMMIES:]
            hidden |= dict.fromkeys(rest, "") | {rest[0]: f"… {len(rest):,} more of {name}"}
    return hidden


def _facts(estimate: Estimate, members: dict[str, Any], target: int) -> list[tuple[str, str]]:
    options, terms = estimate.model.options, estimate.model.n_params - 1 + estimate.model.first
    facts = [("rows", f"{members['n_rows']:,}")] if "n_rows" in members else []
    facts += [("rows dropped as missing", f"{estimate.n_dropped:,}")] * bool(estimate.n_dropped)
    if absorbed := estimate.absorbed:
        lone = absorbed.n_singletons
        facts += [("rows dropped as singletons", f"{lone:,}")] * bool(lone)
        for name, size in zip(estimate.model.schema.absorbed, absorbed.sizes, strict=True):
            facts.append((f"levels absorbed of {name}", f"{size:,}"))
    facts += [(name, f"{v:g}") for name, v in (("l2", options.l2), ("l1", options.l1)) if v]
    facts += [("constraint", "non-negative")] * options.positive
    if estimate.iterative:
        facts += [("steps", f"{estimate.n_iter:,}")]
        facts += [("converged", "yes" if estimate.converged else "no")]
    if "df_resid" in members:
        facts += [("rank", f"{estimate.rank()} of {terms}")] * (estimate.rank() < terms)
        facts += [("residual df", f"{members['df_resid']:,}"), ("covariance", members["cov_type"])]
    labels = _MEASURES | ({} if estimate.centred() else {"r2": "R² (uncentred)"})
    for name, label in labels.items():
        if name in members:
            facts.append((label, f"{np.atleast_1d(members[name])[target]:.6g}"))
    for name, stage in members.get("first_stage", {}).items():
        facts.append((f"first-stage F of {name}", f"{stage.statistic:.6g}"))
    return facts


def aligned(rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip()
        for row in rows
    ]


def _as_text(section: Section) -> str:
    header, *body = aligned(section.table)
    facts = aligned([list(fact) for fact in section.facts])
    return "\n".join([section.title, "", header, "-" * len(header), *body, "", *facts])


def _as_html(section: Section) -> str:
    import html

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
