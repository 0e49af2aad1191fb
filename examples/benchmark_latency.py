#!/usr/bin/env python3
"""Runs `tokenmill bench latency`, which takes the flags of vLLM's script of this name."""

import os
import sys

try:
    os.execvp("tokenmill", ["tokenmill", "bench", "latency", *sys.argv[1:]])
except FileNotFoundError:
    sys.exit("tokenmill is not on PATH: install it, or activate its virtual environment")
