import pytest
from test_java import JAVAS, pytestmark, stress  # noqa: F401


@pytest.mark.parametrize("java", JAVAS)
@pytest.mark.parametrize(
    "flags", ["-XX:+UseG1GC", "-XX:+UseSerialGC -Xcomp", "-XX:+UseZGC", "-XX:+UseParallelGC -Xcheck:jni"]
)
def test_no_crash(watched, java, flags):
    stress(watched, java, 15, *flags.split())
