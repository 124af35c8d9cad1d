"""Every timed job, one module per topic."""

from . import exact, formulas, inference, inputs, iterative, many, prediction, selection

TOPICS = (exact, inputs, formulas, iterative, prediction, inference, selection, many)
JOBS = [job for topic in TOPICS for job in topic.JOBS]
