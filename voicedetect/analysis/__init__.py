"""Metrics, intervals, controls, tables and figures, all from saved tables."""
