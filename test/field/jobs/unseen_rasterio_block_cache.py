# /// script
# requires-python = "==3.11.*"
# dependencies = ["rasterio==1.4.4", "numpy==2.4.6"]
# ///
"""https://github.com/rasterio/rasterio/issues/1291

Healthy: tiles are read from one large raster. GDAL's native block cache fills to its 128 MiB, and then evicts.
"""

import time

import numpy as np
import rasterio
from rasterio.windows import Window

layout = {
    "width": 16384,
    "height": 16384,
    "count": 1,
    "dtype": "uint8",
    "tiled": True,
    "compress": "packbits",
}
with rasterio.Env(GDAL_CACHEMAX=128 * 2**20):
    place = rasterio.Affine.scale(10, -10)
    with rasterio.open("scene.tif", "w", driver="GTiff", transform=place, **layout):
        pass
    means = []
    with rasterio.open("scene.tif") as scene:
        for row in range(0, scene.height, 512):
            for column in range(0, scene.width, 512):
                means.append(scene.read(1, window=Window(column, row, 512, 512)).mean())
                time.sleep(0.018)
print(len(means), "tiles", np.mean(means))
