"""Kernels are compiled once, and again when anything that they use has changed."""

import os
import subprocess
import sys

CALLEE = """
from specodds.compiled import inner_kernel

@inner_kernel
def scaled(x, n):
    return {factor} * x * n
"""
CALLER = """
from callee import scaled
from specodds.compiled import kernel

@kernel
def total(x):
    return scaled(x, 1) + scaled(x, 2)

@kernel
def other(x):
    return x + 1

print(total(1.0), other(1.0))
"""


def test_compiling_is_announced_once_and_a_changed_callee_is_noticed(tmp_path):
    def run(factor):
        (tmp_path / "callee.py").write_text(CALLEE.format(factor=factor))
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        done = subprocess.run([sys.executable, "-B", script], capture_output=True, text=True, env=environment)
        return done.stdout, done.stderr.count("Compiling")

    (script := tmp_path / "caller.py").write_text(CALLER)
    assert run(1) == ("3.0 2.0\n", 1)
    assert run(1) == ("3.0 2.0\n", 0)
    assert run(2) == ("6.0 2.0\n", 1)
