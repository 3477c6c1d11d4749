"""Stands for a job's first line."""

import memvigil  # noqa: F401
