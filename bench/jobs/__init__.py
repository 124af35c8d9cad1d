"""Every timed job, one module per topic."""

from . import exact, inference, inputs, iterative, many, prediction, selection

TOPICS = (exact, inputs, iterative, prediction, inference, selection, many)
JOBS = [job for topic in TOPICS for job in topic.JOBS]
