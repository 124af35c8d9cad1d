"""What pickles hold: plain data under a format number, brought up to date and checked on loading.

The core indexes these arrays without bounds, so nothing reaches it that disagrees with the schema.
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

import numpy as np

from gramfit._arrays import Array, frozen
from gramfit._input.design import Design
from gramfit._input.schema import TIMES, Schema
from gramfit._model import Model
from gramfit._native import core
from gramfit._options import Options, choice, flag, integer
from gramfit._results.effects import Absorbed
from gramfit._results.estimate import STATUSES, Covariance, Estimate, Estimates, History
from gramfit._results.inference import LEVERAGE_POWERS
from gramfit._results.triangles import packed, unpacked

State: TypeAlias = dict[str, Any]

FORMAT = 3

#: The modules that format 1 names and that are gone, and where their classes are found.
_MOVED = {
    "gramfit._fit": "gramfit",
    "gramfit._fits": "gramfit",
    "gramfit._gram": "gramfit",
    "gramfit._selection": "gramfit",
    "gramfit._summary": "gramfit._results.summary",
}


def publish(package: str) -> None:
    """Make pickles name the package's classes by their public paths."""
    for name, value in vars(sys.modules[package]).items():
        if isinstance(value, type) and not name.startswith("_"):
            value.__module__ = package


def keep_old_modules_loading() -> None:
    sys.modules.update({old: sys.modules[new] for old, new in _MOVED.items()})


def state_of(options: Options, schema: Schema | None, **members: Any) -> State:
    described: State = {"options": dict(vars(options)), "schema": schema and schema._asdict()}
    if options.formula is None:
        del described["options"]["formula"]
    if schema and (design := described["schema"].pop("design")):
        described["schema"]["design"] = design._asdict()
    if schema and not schema.absorbed:
        del described["schema"]["absorbed"]
    members |= {name: packed(members[name]) for name in members.keys() & {"solution", "sums"}}
    return {"format": FORMAT, **described, **members}


def fit_state(estimate: Estimate) -> State:
    members: State = estimate._asdict() | {"solution": core.state_of(estimate.solution)}
    members["history"] = estimate.history and estimate.history._asdict()
    if robust := estimate.robust:
        unscaled = list(map(core.state_of, robust.unscaled))
        members["robust"] = robust._asdict() | {"unscaled": unscaled}
    if absorbed := members.pop("absorbed"):
        members["absorbed"] = absorbed._asdict()
    if estimate.first_stages is None:
        del members["first_stages"]
    if not estimate.known:
        del members["known"]
    model = members.pop("model")
    return state_of(model.options, model.schema, **members)


def fits_state(estimates: Estimates) -> State:
    members = estimates._asdict()
    model = members.pop("model")
    return state_of(model.options, model.schema, **members)


def restore_fit(stored: State) -> Estimate:
    with _restoring(stored, "Fit") as state:
        model = _model(state)
        solution = _of_core(core.restore_solution, state["solution"], model)
        targets = model.schema.n_targets
        if (robust := state["robust"]) is not None:
            unscaled = [_of_core(core.restore_covariance, c, model) for c in robust["unscaled"]]
            _require(len(unscaled) == targets and solution.has_gram, "it lacks a covariance")
            robust = Covariance(
                choice("cov_type", robust["kind"], LEVERAGE_POWERS),
                unscaled,
                _array("scales", np.array(robust["scales"]), "f8", targets).tolist(),
                integer("freedom", robust["freedom"], 0),
                float(robust["correction"]),
            )
        if (history := state["history"]) is not None:
            n, shape = len(history["steps"]), (model.n_params, *model.schema.y_shape)
            history = History(
                _array("history", history["params"], "f8", n, *shape),
                _array("history", history["gradient_norm2"], "f8", n),
                _array("history", history["score"], "f8", n),
                _array("history", history["steps"], np.intp, n),
                None if (loss := history.get("loss")) is None else _array("history", loss, "f8", n),
            )
        method = choice("method", state["method"], ("least_squares", "gradient_descent", "sgd"))
        converged, steps = (
            flag("converged", state["converged"]),
            integer("n_iter", state["n_iter"], 0),
        )
        n_dropped, weighted = _tally(state)
        known = flag("known", state.get("known", False))
        return Estimate(
            solution,
            model,
            n_dropped,
            weighted,
            method,
            converged,
            steps,
            history,
            robust,
            known,
            _absorbed(state, model),
            _first_stages(state["first_stages"]) if robust and model.instrumented else None,
        )


def _first_stages(stored: State) -> State:
    def numbers(values: Any, count: int) -> tuple[float, ...]:
        real = len(values) == count and all(type(value) in (int, float) for value in values)
        _require(real, "a first stage is not a table of numbers")
        return tuple(values)

    return {
        name: (*numbers(test, 5), {n: numbers(row, 6) for n, row in params.items()})
        for name, (*test, params) in stored.items()
    }


def _absorbed(state: State, model: Model) -> Absorbed | None:
    if not (factors := len(model.schema.absorbed)):
        return None
    stored, targets = Absorbed(**state["absorbed"]), model.schema.n_targets
    _require({len(each) for each in stored[:4]} == {factors}, "its factors disagree in number")
    levels = [_array("levels", keys, keys.dtype, len(keys)) for keys in stored.levels]
    pairs = list(zip(stored.values, stored.sizes, map(len, levels), strict=True))
    return Absorbed(
        list(stored.columns),
        levels,
        [_array("effects", values, "f8", count, targets) for values, _, count in pairs],
        [integer("a factor's size", size, 1, count) for _, size, count in pairs],
        integer("components", stored.components, 1, stored.sizes[0]),
        integer("n_singletons", stored.n_singletons, 0),
        _array("total_norms", stored.total_norms, "f8", targets),
    )


def restore_fits(stored: State) -> Estimates:
    with _restoring(stored, "Fits") as state:
        model, n, grouped = _model(state), len(state["keys"]), flag("grouped", state["grouped"])
        each, kept = (model.size, model.schema.n_targets), n if grouped else 0
        layout: State = {
            "keys": (state["keys"].dtype, n),
            "n_rows": (np.intp, n),
            "params": ("f8", n, *each),
            "stderr": ("f8", n, *each),
            "r2": ("f8", n, model.schema.n_targets),
            "status": ("u1", n),
            "shifts": ("f8", kept, _variables(model)),
            "shifted": ("f8", kept, *each, 2),
            "unknown": ("f8", kept, model.size, 2),
        }
        arrays = {name: _array(name, state[name], *form) for name, form in layout.items()}
        _require(arrays["status"].max(initial=0) < len(STATUSES), "a status is unknown")
        return Estimates(model, grouped, **arrays)


def restore_sums(stored: State) -> tuple[Options, Model | None, core.Gram | None, int, bool]:
    with _restoring(stored, "Gram") as state:
        if state["schema"] is None and state["sums"] is None:
            return _options(state), None, None, *_tally(state)
        model, sums = _model(state), state["sums"]
        gram = None if sums is None else _of_core(core.restore_gram, sums, model)
        return model.options, model, gram, *_tally(state)


def check_validation(stored: State, result: Any, fit_type: type) -> None:
    """A `CrossValidation` is a tuple, which pickle has filled before it hands over the state."""
    with _restoring(stored, "CrossValidation"):
        grid = len(result.degrees), len(result.l2s), len(result.l1s)
        by_fold = (*grid, result.fold_mse.shape[-1])
        _array("degrees", result.degrees, np.intp, grid[0])
        shapes = {"l2s": grid[1:2], "l1s": grid[2:], "mse": grid}
        for name, shape in (shapes | {"fold_mse": by_fold, "fold_r2": by_fold}).items():
            _array(name, getattr(result, name), "f8", *shape)
        _require(result.chosen.keys() == {"degree", "l2", "l1"}, "chosen has other keys")
        _require(isinstance(result.best, fit_type), "best is no Fit")


@contextmanager
def _restoring(state: State, what: str) -> Iterator[State]:
    """Yield the state in the present format. Whatever then fails is damage."""
    found = state.get("format") if isinstance(state, dict) else None
    if type(found) is not int or not 1 <= found <= FORMAT:
        raise ValueError(
            f"this {what} was pickled in format {found!r}, but this gramfit reads formats 1 to "
            f"{FORMAT}; the pickle is damaged, or needs a later release"
        )
    try:
        yield _from_format_1(state) if found == 1 else state
    except (AttributeError, LookupError, RuntimeError, TypeError, ValueError) as error:
        why = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise ValueError(f"the pickle of this {what} is damaged: {why}") from error


def _from_format_1(stored: State) -> State:
    state = {name.lstrip("_"): value for name, value in stored.items()}
    model = dict(state["model"] or {"schema": None})
    # Booleans had powers, times were plain seconds, and no first level had a dummy.
    schema = model.pop("schema")
    schema = schema and schema | {"kinds": ("any",), "y_kinds": ("any",), "full": None}
    own = state["options"] if "sums" in state else {"missing": state["missing"]}
    # A Gram has no penalties of its own, and the others did not keep `threads`.
    options = vars(Options()) | ({} if "sums" in state else model) | own
    if isinstance(options["categorical"], tuple):
        options["categorical"] = dict.fromkeys(options["categorical"])
    if robust := state.get("robust"):
        state["robust"] = robust | {"unscaled": robust["spreads"]}
    if "status" in state:  # what a failed group holds was never set
        failed = state["status"][: len(state["shifts"])] != 0
        state["shifts"] = np.where(failed[:, None], 0, state["shifts"])
        state["shifted"] = np.where(failed[:, None, None, None], np.nan, state["shifted"])
        state["unknown"] = np.zeros((*state["shifted"].shape[:2], 2))
    return state | {"options": options, "schema": schema}


def _options(state: State) -> Options:
    options = {"formula": None} | state["options"]
    return Options(**{name: options[name] for name in vars(Options())})


def _model(state: State) -> Model:
    stored = {"design": None, "absorbed": ()} | state["schema"]
    if (design := stored["design"]) is not None:
        stored["design"] = Design(*(design[name] for name in Design._fields))
        _require(stored["design"].is_sound(), "its formula's terms are malformed")
    _require((design is None) == (_options(state).formula is None), "it lacks its formula's terms")
    schema = Schema(*(stored[name] for name in Schema._fields))
    width, columns = integer("width", schema.width, 0), schema.columns
    named = (width, width) if columns is not None else (0, 0)
    _require((len(columns or ()), len(schema.levels)) == named, "its columns disagree in number")
    targets = integer("the number of targets", schema.n_targets, 1)
    _require(schema.y_shape in ((), (targets,)), "y has more than two axes")
    _require(len(schema.target_names()) == targets, "its targets disagree in number")
    for kinds, count in ((schema.kinds, width), (schema.y_kinds, targets)):
        known = set(kinds) <= {"number", "boolean", "any", *TIMES}
        _require(known and len(kinds) in (0, 1, count), "the kinds of its columns are unknown")
    _require(
        schema.full is None or schema.levels[schema.full] is not None, "a factor has no levels"
    )
    return Model(schema, _options(state))


def _tally(state: State) -> tuple[int, bool]:
    return integer("n_dropped", state["n_dropped"], 0), flag("weighted", state["weighted"])


def _variables(model: Model) -> int:
    return len(model.schema.categories()) * (model.options.degree > 0) + model.schema.n_targets


def _of_core(restore: Callable[[State, core.Terms], Any], state: State, model: Model) -> Any:
    _require(len(state["axes"]) == _variables(model), "its sums are of other columns")
    return restore(unpacked(state), model.terms)


def _array(name: str, value: Any, dtype: Any, *shape: int) -> Array:
    fitting = isinstance(value, np.ndarray) and value.dtype == dtype and value.shape == shape
    _require(fitting, f"{name} is not an array of {np.dtype(dtype)} and of shape {shape}")
    return frozen(value, dtype)


def _require(holds: Any, otherwise: str) -> None:
    if not holds:
        raise ValueError(otherwise)
