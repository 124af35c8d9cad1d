"""SGD on an iterable of batches, one step for each."""

from collections.abc import Iterable
from typing import Any

from gramfit._input.containers import in_batch, progress_bar
from gramfit._model import make_model
from gramfit._native import core
from gramfit._options import Options, Schedule
from gramfit._results.fit import Fit
from gramfit._solvers.gram import Sums
from gramfit._solvers.schedule import for_core, to_fit


def sgd_on_batches(
    stream: Iterable[tuple[Any, Any, Any]], options: Options, schedule: Schedule, progress: bool
) -> Fit:
    solver, going = None, True
    seen = Sums(options)  # it settles the columns and counts, and sums nothing
    with progress_bar(progress, None, " steps") as report:
        for index, batch in enumerate(stream):
            try:
                data = seen.read(*batch)
                if data.rows == 0:
                    continue
                model = seen.model or make_model(data.schema, options)
                if why := model.schema.difference(data.schema, options.degree):
                    raise ValueError(f"it does not match the earlier batches: {why}")
                weighted = seen.weighted or data.weights is not None
                seen = Sums(options, model, None, seen.n_dropped + data.n_dropped, weighted)
                if solver is None:
                    settings = for_core(schedule, model)
                    solver = core.StreamedSgd(model.terms, model.objective, settings)
                table = model.view(data)
                with table.explained():
                    going = solver.step(table, model.threads(data.rows))
            except Exception as error:
                in_batch(error, index)
                raise
            report(index + 1)
            if not going:
                break
    if solver is None:
        raise ValueError("there are no rows to fit: the batches hold none")
    run = solver.finish(going, model.threads(model.size))
    return to_fit(run, schedule, seen, "sgd", end="batches", reached=going)
