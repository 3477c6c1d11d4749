import pytest
from harness import Harness


@pytest.fixture
def watched(tmp_path):
    return Harness(tmp_path)
