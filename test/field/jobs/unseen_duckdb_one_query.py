# /// script
# requires-python = "==3.11.*"
# dependencies = ["duckdb==2.0.1"]
# ///
"""Healthy: one DuckDB query removes duplicates. Its hash table grows for the whole call, and goes when it returns."""

import duckdb

database = duckdb.connect(
    config={"threads": 1, "memory_limit": "600MB", "autoinstall_known_extensions": False}
)
query = "select count(distinct sha256(repeat(range::varchar, 200))) from range(2500000)"
print(database.execute(query).fetchone()[0], "distinct documents")
