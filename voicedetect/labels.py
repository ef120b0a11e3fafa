"""The two classes. Pathological is the positive one."""

HEALTHY, PATHOLOGICAL = "healthy", "pathological"
LABELS = (HEALTHY, PATHOLOGICAL)
