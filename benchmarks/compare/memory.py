"""A fresh process that loads one model, labels one window, and prints its peak memory in MB."""

import pickle
import re
import sys
from pathlib import Path

if __name__ == "__main__":
    runner, file, window = pickle.load(sys.stdin.buffer)
    runner(file).predict(window)
    # getrusage would report the parent's peak, which a child inherits.
    peak_kib = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]
    print(int(peak_kib) * 1024 / 1e6)
