"""The recordings in test/recordings, and the incidents that they were made of. The rest are of field cases."""

import lzma

from harness import ROOT

RECORDINGS = ROOT / "test/recordings"
SCRIPTS = {
    script.stem: script
    for script in sorted((ROOT / "test/incidents").rglob("*.py"))
    if script.name.startswith(("leak_", "healthy_"))
}
RECORDED = sorted(path.name.split(".")[0] for path in RECORDINGS.glob("*.recording.xz"))


def unpack(name, folder):
    path = folder / f"{name}.recording"
    path.write_bytes(lzma.decompress((RECORDINGS / f"{path.name}.xz").read_bytes()))
    return path
