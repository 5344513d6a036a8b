"""Sessions, and jobs that spawn or connect to others."""

import os
import socket
import subprocess
import unittest

from jobs import BATON, BUILD, JobTest, Word

FAMILY = BUILD / "tests/family"
LAUNCHES: dict[int, list[Word]] = {1: [], 3: [BATON, "run", "-n", 3]}  # by the number of ranks


def spawning(*child: Word) -> list[Word]:
    return [FAMILY, "spawn", FAMILY, "child", *child]


class Sessions(JobTest):
    def test_before_beside_after_and_without_the_world(self) -> None:
        for steps in ("()", "()()", "(())", "()IWF", "(IW)WF", "I(WF())", "IF()()"):
            with self.subTest(steps):
                outcome = self.succeeded(self.job(3, FAMILY, "steps", steps))
                self.assertEqual(outcome.lines, ["session: 3 3"] * steps.count("(") + ["world: 3 3"] * steps.count("W"))

    def test_a_session_does_not_make_the_world(self) -> None:
        self.assertIn("MPI_Init has not been called", self.job(1, FAMILY, "steps", "(W").errors)

    def test_exiting_inside_a_later_session_is_a_fault(self) -> None:
        self.failed(self.job(2, FAMILY, "steps", "()(X"), 3, "without calling MPI_Finalize")


class Spawning(JobTest):
    def test_children_get_their_arguments_and_join_in_collectives(self) -> None:
        for ranks, launch in LAUNCHES.items():
            outcome = self.succeeded(self.command(*launch, *spawning("well", "-n", "", "a b")))
            together = f"together: {ranks + 2} {ranks + 2}"
            self.assertEqual(outcome.lines, ["argument ''", "argument '-n'", "argument 'a b'", together])

    def test_a_colon_is_an_argument_like_any_other(self) -> None:
        self.assertIn("argument ':'", self.succeeded(self.command(*spawning("well", ":"))).lines)

    def test_a_child_that_fails_ends_its_parents(self) -> None:
        for launch in LAUNCHES.values():
            self.failed(self.command(*launch, *spawning("crash")), 137, "in a spawned job, rank 1 was killed")
            self.failed(self.command(*launch, *spawning("abort")), 42, "in a spawned job, rank 1 aborted")

    def test_the_job_lasts_as_long_as_its_children_and_takes_their_status(self) -> None:
        for launch in LAUNCHES.values():
            outcome = self.command(*launch, *spawning("late"))
            self.failed(outcome, 5, "exited with code 5")
            self.assertIn("late words", outcome.lines)

    def test_no_child_survives_sigkill(self) -> None:
        for launch in LAUNCHES.values():
            parent = self.start(*launch, *spawning("hang"))
            self.expect(parent, "ready\n")
            parent.kill()
            self.wait_until(lambda: not self.processes())

    def test_what_does_not_start_is_an_error_on_every_rank(self) -> None:
        for program, status in (("./absent", 127), ("true", 0)):
            outcome = self.job(2, FAMILY, "spawn", program)
            self.assertEqual(outcome.output.count(f"'{program}' ended with status {status} before"), 2)
            self.assertEqual(outcome.status, 0)


class Connecting(JobTest):
    def server(self, *launch: Word) -> tuple[subprocess.Popen[bytes], str]:
        process = self.start(*launch, FAMILY, "serve", self.mark)
        assert process.stdout is not None
        return process, process.stdout.readline().decode()

    def test_separate_jobs_meet_by_name(self) -> None:
        server, _ = self.server(BATON, "run", "-n", 2, "--fake-nodes", 2)
        client = self.succeeded(self.job(3, FAMILY, "call", self.mark))
        self.assertEqual(client.output + self.succeeded(self.finish(server)).output, "together: 5 5\n")

    def test_a_port_name_may_end_with_its_line(self) -> None:
        server, line = self.server()
        client = self.succeeded(self.command(FAMILY, "call", line))
        self.assertEqual(client.output + self.succeeded(self.finish(server)).output, "together: 2 2\n")

    def test_a_client_that_dies_ends_the_server(self) -> None:
        server, _ = self.server(BATON, "run", "-n", 2)
        self.command(FAMILY, "call", self.mark, "crash")
        self.failed(self.finish(server), 1, "a job that this one is connected to has failed")

    def test_a_port_that_does_not_answer_is_an_error(self) -> None:
        self.environment["BATON_CONNECT_SECONDS"] = "0"
        output = self.succeeded(self.command(FAMILY, "impatient")).output
        self.assertRegex(output, r"nobody accepted at the port.*\n.*is not open")
        self.assertIn("is not the name of a port", self.command(FAMILY, "call", self.mark).output)

    @unittest.skipUnless(os.geteuid() == 0, "needs to become another user")
    def test_another_user_is_given_nothing(self) -> None:
        server, line = self.server()
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as stranger:
            os.seteuid(65534)
            try:
                stranger.connect("\0" + line.strip())
            finally:
                os.seteuid(0)
            self.assertEqual(stranger.recv(100), b"")
        self.succeeded(self.command(FAMILY, "call", line))
        self.succeeded(self.finish(server))

    def test_two_processes_join_over_a_socket(self) -> None:
        ends = socket.socketpair()
        with ends[0], ends[1]:
            both = [self.start(FAMILY, "join", end.fileno(), pass_fds=[end.fileno()]) for end in ends]
        self.assertEqual("".join(self.succeeded(self.finish(each)).output for each in both), "together: 2 2\n")
