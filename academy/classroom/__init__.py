"""Teaching a class: assignments, hand-ins, grading them on a Dask cluster, and reports."""
