# /// script
# requires-python = "==3.11.*"
# dependencies = ["xarray==2026.9.0", "scipy==1.17.1", "pandas==3.1.2", "numpy==2.4.6"]
# ///
"""https://github.com/pydata/xarray/issues/2592

Healthy: 600 files are opened lazily. xarray keeps the latest 256 open and closes the rest, well within the limit.
"""

import resource
import shutil
import time

import numpy as np
import xarray as xr

resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))
xr.set_options(file_cache_maxsize=256)
xr.Dataset({"rain": ("station", np.ones(100))}).to_netcdf("day.nc", engine="scipy")
days = []
for day in range(600):
    days.append(xr.open_dataset(shutil.copy("day.nc", f"day{day}.nc"), engine="scipy", mmap=False))
    time.sleep(0.028)
print(sum(float(one["rain"].mean()) for one in days), "mm")
