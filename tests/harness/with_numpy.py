"""Tests that set the runtime against NumPy."""

import functools
import os
import subprocess
import sys

from harness.launch import JobTest


@functools.cache
def python_with_numpy():
    """Debian's packages are for the system's Python, which need not be the one that runs the tests."""
    for python in (sys.executable, "/usr/bin/python3"):
        if os.path.exists(python) and subprocess.run([python, "-c", "import numpy, scipy, networkx"], capture_output=True, check=False).returncode == 0:
            return python
    return None


class NumpyTest(JobTest):
    def setUp(self):
        if not python_with_numpy():
            self.skipTest("needs NumPy, SciPy and NetworkX")
        self.scratch = self.directory()

    def numpy(self, program, text=""):
        """Runs a program in the scratch directory, with the text as its input."""
        self.succeeds([python_with_numpy(), "-c", "import glob, sys, numpy as np\n" + program], text=text, cwd=self.scratch)

    def files(self):
        return sorted(os.listdir(self.scratch))
