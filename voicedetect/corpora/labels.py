"""The values of a corpus's `label` column."""

HEALTHY, PATHOLOGICAL = "healthy", "pathological"
LABELS = (HEALTHY, PATHOLOGICAL)
