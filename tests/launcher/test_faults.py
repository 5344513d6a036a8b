"""How jobs end. Ranks that `hang` never exit by themselves, and JobTest checks that none is left."""

import os
import pty
import signal
import subprocess
from pathlib import Path

from jobs import ACTOR, MPIEXEC, JobTest, Word, behind_script

STUBBORN = behind_script("trap '' INT TERM; \"$@\"; exit $?")


class Ranks(JobTest):
    def test_every_rank_exits_with_3_right_after_init(self) -> None:
        self.assertEqual({self.job(2, ACTOR, "init", "exit=3").status for _ in range(50)}, {3})

    def test_a_crash_ends_the_job_and_leaves_nothing(self) -> None:
        shared = set(os.listdir("/dev/shm"))
        daemon = "0:system=(setsid sleep 999 &) >/dev/null 2>&1"
        outcome = self.job(3, ACTOR, "init", daemon, "barrier", "1:crash=11", "barrier")
        self.failed(outcome, 139, "baton: rank 1 was killed by signal 11 (Segmentation fault)\n")
        self.assertEqual([name for name in set(os.listdir("/dev/shm")) - shared if "baton" in name], [])
        self.assertEqual(list(self.folder.iterdir()), [])

    def test_leaving_without_finalize_is_a_fault_even_with_code_0(self) -> None:
        outcome = self.job(2, ACTOR, "init", "1:fork=hang", "1:exit=0", "hang")
        self.failed(outcome, 1, "rank 1 exited with code 0 without calling MPI_Finalize")

    def test_all_ranks_leaving_with_code_0_is_only_a_warning(self) -> None:
        self.failed(self.job(1, ACTOR, "init", "return=0"), 0, "exited with code 0 without calling MPI_Finalize")

    def test_a_code_that_a_wrapper_hides(self) -> None:
        outcome = self.job(2, *behind_script('"$@" | cat'), ACTOR, "init", "1:return=9", "hang")
        self.failed(outcome, 9, "rank 1 exited with code 9 without calling MPI_Finalize")

    def test_a_rank_that_never_joins(self) -> None:
        outcome = self.job(2, ACTOR, "1:exit=0", "init", "hang")
        self.failed(outcome, 1, "rank 1 exited with code 0 without calling MPI_Init")

    def test_a_failing_program_without_mpi(self) -> None:
        self.failed(self.job(1, "sleep", 999, ":", "sh", "-c", "exit 7"), 7, "rank 1 exited with code 7")

    def test_a_crash_behind_a_wrapper_that_carries_on(self) -> None:
        outcome = self.job(2, *behind_script('"$@"; sleep 999'), ACTOR, "init", "1:fork=hang", "1:crash=6", "hang")
        self.failed(outcome, 1, "rank 1 ended without calling MPI_Finalize")

    def test_an_abort_behind_a_wrapper_that_hides_its_code(self) -> None:
        for steps in (["init", "1:abort=6", "hang"], ["1:abort=6", "hang"]):
            self.failed(self.job(2, *behind_script('"$@"; true'), ACTOR, *steps), 6, "rank 1 aborted the job")

    def test_a_code_after_finalize_lets_the_others_finish(self) -> None:
        outcome = self.job(2, ACTOR, "init", "finalize", "1:exit=4", "system=sleep 0.3", "print=saved")
        self.failed(outcome, 4, "rank 1 exited with code 4")
        self.assertEqual(outcome.lines, ["saved"])

    def test_the_time_limit(self) -> None:
        self.failed(self.job(2, "--timeout", 1, "sleep", 999), 124, "the job reached its time limit of 1 s")

    def test_processes_that_were_the_launchers_children_before_are_not_the_jobs(self) -> None:
        script = 'sleep 999 >/dev/null 2>&1 & echo $!; exec "$@"'
        bystander = int(self.command(*behind_script(script), MPIEXEC, "-n", 2, "false").output)
        self.assertEqual(self.processes(), [bystander])
        os.kill(bystander, signal.SIGKILL)
        self.wait_until(lambda: not self.processes())


class Launcher(JobTest):
    def running(self, *words: Word) -> subprocess.Popen[bytes]:
        job = self.start(MPIEXEC, "-n", 2, *words)
        self.expect(job, "ready\n" * 2)
        return job

    def test_sigkill_leaves_nothing_even_behind_scripts(self) -> None:
        script = behind_script('setsid sleep 999 & "$@"; sleep 999')
        for steps in (["init", "print=ready", "hang"], ["system=echo ready", "hang"]):
            self.running(*script, *STUBBORN, ACTOR, *steps).kill()
            self.wait_until(lambda: not self.processes())

    def test_sigkill_of_both_its_processes_leaves_no_rank(self) -> None:
        job = self.running(*behind_script(), *STUBBORN, ACTOR, "init", "print=ready", "hang")
        both = [process for process in self.processes() if Path(f"/proc/{process}/comm").read_text() == "mpiexec\n"]
        (supervisor,) = set(both) - {job.pid}
        os.kill(supervisor, signal.SIGKILL)
        job.kill()
        self.wait_until(lambda: not self.processes())

    def test_sigterm_reaches_ranks_behind_scripts(self) -> None:
        self.environment["BATON_GRACE_SECONDS"] = "999"
        job = self.running(*behind_script(), ACTOR, "init", f"await={signal.SIGTERM:d}", "finalize")
        job.terminate()
        outcome = self.finish(job)
        self.failed(outcome, 143, "the job was ended by signal 15")
        self.assertEqual(outcome.lines, ["got 15"] * 2)

    def test_ranks_that_ignore_it_are_killed(self) -> None:
        self.environment["BATON_GRACE_SECONDS"] = "0"
        job = self.running(*STUBBORN, ACTOR, "init", "print=ready", "hang")
        job.terminate()
        self.assertEqual(self.finish(job).status, 143)

    def test_sigusr1_is_passed_on_and_spares_the_wrapper(self) -> None:
        job = self.running(*behind_script(), ACTOR, "init", f"await={signal.SIGUSR1:d}", "finalize")
        job.send_signal(signal.SIGUSR1)
        self.assertEqual(self.succeeded(self.finish(job)).lines, [f"got {signal.SIGUSR1:d}"] * 2)

    def test_nohup(self) -> None:
        job = self.start("nohup", MPIEXEC, "-n", 2, "sh", "-c", "echo ready; cat")
        self.expect(job, "ready\n" * 2)
        job.send_signal(signal.SIGHUP)
        self.assertEqual(self.succeeded(self.finish(job, b"alive")).output, "alive")

    def test_rank_0_reads_the_terminal_and_ctrl_c_ends_the_job(self) -> None:
        self.environment["BATON_GRACE_SECONDS"] = "999"
        keyboard, terminal = pty.openpty()
        self.addCleanup(os.close, keyboard)
        at_terminal = ["env", "--default-signal=INT", "setsid", "--ctty"]
        job = self.start(*at_terminal, MPIEXEC, "cat", ":", ACTOR, "hang", stdin=terminal)
        os.close(terminal)
        os.write(keyboard, b"typed\n")
        self.expect(job, "typed\n")
        os.write(keyboard, b"\x03")
        self.assertEqual(self.finish(job).status, -signal.SIGINT)
