"""Other people's suites and builds give the same results inside as on the host."""

import json

import pytest

# Runs suites of CPython's, with their files in the current directory, and prints each verdict.
CPYTHON = """
import json, os, sys, unittest

verdicts = {}

class Verdicts(unittest.TestResult):
    def addSuccess(self, test): verdicts.setdefault(test.id(), "passed")
    def addExpectedFailure(self, test, error): verdicts[test.id()] = "passed"
    def addSkip(self, test, why): verdicts[test.id()] = "skipped: " + why
    def addFailure(self, test, error): verdicts[test.id()] = "failed: " + repr(error[1])
    addError = addFailure
    def addSubTest(self, test, subtest, error):
        if error: self.addFailure(test, error)

report = os.fdopen(os.dup(1), "w")
os.dup2(2, 1)
unittest.defaultTestLoader.loadTestsFromName("test." + sys.argv[1]).run(Verdicts())
json.dump(verdicts, report)
report.close()
"""

# docs/engines.md gives the reason for each. A name stands for the tests whose IDs hold it.
DIFFERENCES = {
    "qemu": [],
    "container": [
        # There is one account.
        "ChownFileTests",
        "POSIXProcessTestCase.test_user",
        "POSIXProcessTestCase.test_group",
        "POSIXProcessTestCase.test_extra_groups",
        # Root has no capabilities.
        "test_copy2_xattr",
        "test_copyxattr",
        "TestRmTree.test_on_error",
        "test_non_matching_mode",
        "test_read_only_directory",
        "test_preexec_fork_failure",
    ],
    "gvisor": ["test_copy_file_range", "TestScandir.test_attributes", "test_restore_signals"],
}


def compare_cpython(box, suite, *options):
    box.write("verdicts.py", CPYTHON)
    script = f"mkdir -p t; cd t; TMPDIR=$PWD /usr/bin/python3 -B ../verdicts.py {suite}"
    outside = json.loads(box.host(script).out)
    box.host("rm -rf t")
    inside = json.loads(box.sh(script, *options, timeout=1500).out)
    assert list(inside.values()).count("passed") > 50
    different = {
        test: (outside.get(test), inside.get(test))
        for test in outside | inside
        if outside.get(test, "")[:4] != inside.get(test, "")[:4]
        and not any(known in test for known in DIFFERENCES[box.engine])
    }
    assert not different, json.dumps(different, indent=1)


def test_cpythons_tempfile_suite(user_box):
    compare_cpython(user_box, "test_tempfile")


@pytest.mark.slow
@pytest.mark.parametrize("suite", ["test_os", "test_shutil", "test_tempfile", "test_subprocess"])
def test_cpythons_suites(box, suite):
    compare_cpython(box, suite)


def test_a_c_project_builds_with_make_and_gcc(user_box):
    box = user_box
    box.write("Makefile", "app: main.o sum.o\n\t$(CC) -o $@ $^ -lm\nmain.o sum.o: sum.h\n")
    box.write("sum.h", "double sum(int n);\n")
    box.write("sum.c", '#include <math.h>\n#include "sum.h"\ndouble sum(int n) { return sqrt(n); }')
    main = '#include <stdio.h>\n#include "sum.h"\nint main(void) { printf("%g\\n", sum(49)); }'
    box.write("main.c", main)
    script = "make -s -j2; ./app; make -q; sha256sum app"
    inside = box.sh(script, "--changes", "discard").out
    assert inside.startswith("7\n")
    assert inside == box.host(script).out


def test_a_node_projects_tests(user_box):
    box = user_box
    box.write("node_modules/twice/index.js", "module.exports = (n) => 2 * n;")
    tests = """
        const test = require("node:test"), assert = require("node:assert"), fs = require("fs");
        test("a package", () => assert.equal(require("twice")(2), 4));
        test("files", async () => {
            await fs.promises.writeFile("out", "text");
            assert.equal(require("child_process").execSync("cat out"), "text");
        });
        test("a server on loopback", async () => {
            const server = require("http").createServer((_, reply) => reply.end("hello"));
            await new Promise((listening) => server.listen(0, "127.0.0.1", listening));
            const url = `http://127.0.0.1:${server.address().port}`;
            const get = (got) => require("http").get(url, { agent: false }, got);
            const reply = await new Promise(get);
            assert.equal((await reply.toArray()).join(""), "hello");
            server.close();
        });
        test("one that fails", () => assert.fail());"""
    box.write("app.test.js", tests)
    script = (
        "node app.test.js >/dev/null || echo status $?; node app.test.js | grep -E '^(not )?ok'"
    )
    inside = box.sh(script).out
    assert inside.startswith("status 1\nok 1")
    assert inside == box.host(script).out
