#!/bin/sh
# Runs the installer straight from fieldelm's wheel, with the system's Python.
payload=$(dirname "$0")
cd /
PYTHONPATH=$(echo "$payload"/wheels/fieldelm-*.whl) PYTHONUTF8=1 \
    exec /usr/bin/python3 -B -s -u -m fieldelm.installer "$1" "$payload"
