"""The cases of test/field. The first run installs each job's own packages."""

import pytest
from field.score import CASES, faults
from harness import MEMVIGIL


@pytest.mark.parametrize("name", CASES)
def test_field_case(tmp_path, name):
    assert faults(str(MEMVIGIL), CASES[name], tmp_path) == [], (tmp_path / "text").read_text()
