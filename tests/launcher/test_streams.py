"""Standard input, output and error."""

import random
import subprocess
import sys
from collections import Counter

from jobs import ACTOR, MPIEXEC, JobTest, behind_script


class Streams(JobTest):
    def test_rank_0_reads_exactly_the_input(self) -> None:
        data = random.Random(1).randbytes(100_000)
        self.succeeded(self.finish(self.start(MPIEXEC, "-n", 3, "sh", "-c", "cat > $BATON_RANK"), data))
        self.assertEqual([(self.folder / rank).read_bytes() for rank in "012"], [data, b"", b""])

    def test_another_rank_may_read_it(self) -> None:
        outcome = self.finish(self.start(MPIEXEC, "-n", 2, "--stdin", 1, "-l", "cat"), b"a\n\nb")
        self.assertEqual(outcome.output, "[1] a\n[1] \n[1] b")

    def test_binary_output_is_unchanged(self) -> None:
        data = random.Random(2).randbytes(100_000) + bytes(3 << 20)
        self.assertEqual(self.start(MPIEXEC, "-n", 2, "cat").communicate(data)[0], data)

    def test_output_and_errors_stay_apart(self) -> None:
        outcome = self.job(2, "sh", "-c", "echo out; echo error >&2")
        self.assertEqual((outcome.output, outcome.errors), ("out\n" * 2, "error\n" * 2))

    def test_lines_are_not_torn(self) -> None:
        script = "yes $(printf %09000d 0 | tr 0 $BATON_RANK) | head -n 200 >&$((1 + BATON_RANK % 2))"
        outcome = self.finish(self.start(MPIEXEC, "-n", 4, "sh", "-c", script, stderr=subprocess.STDOUT))
        self.assertEqual(Counter(outcome.lines), {rank * 9000: 200 for rank in "0123"})

    def test_a_prompt_appears_before_its_line_ends(self) -> None:
        job = self.start(MPIEXEC, "sh", "-c", "printf 'name? '; read name; echo $name", ":", "true")
        self.expect(job, "name? ")
        self.assertEqual(self.finish(job, b"Ada\n").output, "Ada\n")

    def test_lines_printed_before_an_abort_appear(self) -> None:
        outcome = self.job(2, ACTOR, "init", "0:print=bystander", "barrier", "1:print=culprit", "1:abort=5", "hang")
        self.failed(outcome, 5, "baton: rank 1 aborted the job with code 5\n")
        self.assertEqual(outcome.lines, ["bystander", "culprit"])

    def test_pythons_lines_survive_a_crash(self) -> None:
        self.environment.pop("PYTHONUNBUFFERED", None)
        crash = "import os; print('last words'); os.kill(os.getpid(), 9)"
        self.assertEqual(self.job(1, sys.executable, "-Sc", crash).lines, ["last words"])

    def test_a_closed_reader_ends_the_job_quietly(self) -> None:
        outcome = self.command(*behind_script('{ "$@"; echo $? >&2; } | head -n 1'), MPIEXEC, "-n", 2, "yes")
        self.assertEqual((outcome.output, outcome.errors), ("y\n", "141\n"))

    def test_lost_output_is_a_failure(self) -> None:
        outcome = self.command(*behind_script('"$@" > /dev/full'), MPIEXEC, "-n", 2, "echo")
        self.failed(outcome, 1, "cannot write the ranks' output: No space left on device")

    def test_closed_streams_are_harmless(self) -> None:
        self.succeeded(self.command(*behind_script('"$@" <&- >&-'), MPIEXEC, "-n", 2, ACTOR, "init", "who", "finalize"))

    def test_a_stalled_reader_does_not_keep_a_failed_job_running(self) -> None:
        job = self.start(MPIEXEC, "yes", ":", "sh", "-c", "until [ -e go ]; do sleep 0.01; done; exit 3")
        self.expect(job, "y\n")
        (self.folder / "go").touch()
        self.wait_until(lambda: len(self.processes()) == 2)  # the launcher and its supervisor
        self.failed(self.finish(job), 3, "rank 1 exited with code 3")
