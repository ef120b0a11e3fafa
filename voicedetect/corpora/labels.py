"""The values of a corpus's `label` column, and the names of rating scales."""

HEALTHY, PATHOLOGICAL = "healthy", "pathological"
LABELS = (HEALTHY, PATHOLOGICAL)
GRBAS = ("grade", "roughness", "breathiness", "asthenia", "strain")
