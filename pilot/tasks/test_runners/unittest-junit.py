"""Runs `-m MODULE ...` or `SCRIPT ...`, and writes what unittest saw there as JUnit XML."""

import os
import runpy
import sys
import unittest
from pathlib import Path
from xml.sax.saxutils import quoteattr

RESULTS = Path(__file__).resolve().with_name("pilot-results.xml")
MARKS = {
    "addSuccess": "",
    "addFailure": "<failure/>",
    "addError": "<error/>",
    "addSubTest": "<failure/>",
    "addUnexpectedSuccess": "<failure/>",
    "addSkip": "<skipped/>",
    "addExpectedFailure": "<skipped/>",
}
cases = []
runner = []


def record(method, mark):
    original = getattr(unittest.TestResult, method)

    def recording(result, test, *details):
        runner[:] = runner or [result]  # A test may make results of its own.
        passed_subtest = method == "addSubTest" and details[1] is None
        if result is runner[0] and not passed_subtest and not hasattr(test, "test_case"):
            group, _, name = test.id().rpartition(".")
            names = "classname=" + quoteattr(group) + " name=" + quoteattr(name)
            cases.append("<testcase " + names + ">" + mark + "</testcase>\n")
        return original(result, test, *details)

    setattr(unittest.TestResult, method, recording)


def note_runner(result):
    runner[:] = runner or [result]


def main():
    for method, mark in MARKS.items():
        record(method, mark)
    start = unittest.TestResult.startTestRun
    unittest.TestResult.startTestRun = lambda result: note_runner(result) or start(result)
    process = os.getpid()
    try:
        if sys.argv[1] == "-m":
            del sys.argv[:2]
            runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
        else:
            del sys.argv[0]
            sys.path[0] = str(Path(sys.argv[0]).resolve().parent)
            runpy.run_path(sys.argv[0], run_name="__main__")
    finally:
        if os.getpid() == process:
            text = "<testsuite>\n" + "".join(cases) + "</testsuite>\n"
            RESULTS.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main()
