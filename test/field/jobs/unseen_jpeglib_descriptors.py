# /// script
# requires-python = "==3.9.*"
# dependencies = ["jpeglib==0.12.5", "setuptools==69.5.1", "numpy==1.22.4"]
# ///
"""https://github.com/martinbenes1996/jpeglib/issues/8

Cause: the C code that writes a JPEG file leaves a file open.
Verdict: descriptors grow with each image, towards the usual limit of 1,024. Control: jpeglib==1.0.1.
"""

import resource
import time

import jpeglib
import numpy as np

resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))
rng = np.random.default_rng(0)
for index in range(450):
    image = jpeglib.from_spatial(rng.integers(255, size=(32, 32, 3), dtype="uint8"))
    image.write_spatial(f"augmented{index % 10}.jpg")  # BLAME
    time.sleep(0.035)
print(index + 1, "images")
