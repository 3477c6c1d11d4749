"""A shard of length-prefixed records is really a saved HTML error page, so the text
"<html>\\r\\n" is read as a 64-bit record length."""

# BYTES: 724303750490253372
# The allocator sees a few dozen bytes more: the header of the bytes object.
import struct
import tempfile


def records(shard):
    while header := shard.read(8):
        (length,) = struct.unpack("<Q", header)
        yield shard.read(length)  # BLAME


good = b"".join(struct.pack("<Q", 32) + bytes(32) for _ in range(50))
bad = b"<html>\r\n<body>Try again later</body></html>\r\n"
for content in (good, good, bad):
    with tempfile.TemporaryFile() as shard:
        shard.write(content)
        shard.seek(0)
        print(sum(1 for _ in records(shard)), "records", flush=True)
