import pytest
from harness import Harness
from test_java import JAVAS, pytestmark, stress  # noqa: F401


@pytest.mark.parametrize("java", JAVAS)
@pytest.mark.parametrize(
    "flags", ["-XX:+UseG1GC", "-XX:+UseSerialGC -Xcomp", "-XX:+UseZGC", "-XX:+UseParallelGC -Xcheck:jni"]
)
def test_no_crash(tmp_path, java, flags):
    stress(Harness(tmp_path), java, 15, *flags.split())
