#!/usr/bin/env python3
"""Runs the tests of a build directory, and ends with the line "N passed, N failed, N skipped"."""

import argparse
import sys
import unittest
from pathlib import Path

sys.dont_write_bytecode = True

from harness import launch  # noqa: E402


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=launch.SOURCE / "build")
    parser.add_argument("--no-skips", action="store_true", help="fail if any test is skipped")
    parser.add_argument("--slow", action="store_true", help="run the slow suite instead")
    parser.add_argument("patterns", nargs="*", help="run only the tests whose names hold one")
    options = parser.parse_args()
    launch.isolate()
    launch.set_up(options.build.resolve())

    loader = unittest.TestLoader()
    loader.testNamePatterns = [f"*{pattern}*" for pattern in options.patterns] or None
    tests = loader.discover(launch.SOURCE / ("tests/slow" if options.slow else "tests/jobs"), pattern="*_test.py")
    result = unittest.TextTestRunner(stream=sys.stdout, verbosity=2).run(tests)

    # Several subtests of one test may fail.
    failed = len({getattr(test, "test_case", test) for test, _ in result.failures + result.errors})
    skipped = len(result.skipped)
    print(f"{result.testsRun - failed - skipped} passed, {failed} failed, {skipped} skipped")
    complete = result.testsRun > 0 and not (options.no_skips and skipped)
    return 0 if result.wasSuccessful() and complete else 1


if __name__ == "__main__":
    sys.exit(main())
