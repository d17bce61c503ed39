"""usage: download.py URL...   Writes the median speed of three reads of each to mb-per-s.json."""

import json
import statistics
import sys
import time
import urllib.request


def speed(url):
    buffer = bytearray(1 << 20)
    began = time.perf_counter()
    with urllib.request.urlopen(url) as response:
        size = sum(iter(lambda: response.readinto(buffer), 0))
        assert size == int(response.headers["content-length"])
    return size / 1e6 / (time.perf_counter() - began)


speeds = [statistics.median(speed(url) for _ in range(3)) for url in sys.argv[1:]]
with open("mb-per-s.json", "w") as file:
    json.dump(speeds, file)
