"""Jobs need no flag in the surroundings that containers make. Each test builds them in namespaces of its own."""

from jobs import ACTOR, BATON, BUILD, DESCRIBE_JOB, MPIEXEC, JobTest, Word, behind_script

EXCHANGE = [str(MPIEXEC), "-n", "3", str(ACTOR), "init", "ring=1", f"ring={1 << 20}", "barrier", "finalize"]
DENY_ATTACH = BUILD / "tests/deny_attach"


class Containers(JobTest):
    def container(self, set_up: str, *namespaces: str) -> list[Word]:
        words = ["unshare", "--map-root-user", "--mount", *namespaces, *behind_script(f'{set_up} && exec "$@"')]
        if (trial := self.command(*words, "true")).status != 0:
            self.skipTest(trial.errors)
        return words

    def test_dev_shm_is_not_used(self) -> None:
        self.succeeded(self.command(*self.container("mount -t tmpfs -o ro,size=4k none /dev/shm"), *EXCHANGE))

    def test_cross_memory_attach_denied(self) -> None:
        self.succeeded(self.command(DENY_ATTACH, *EXCHANGE))
        info = self.succeeded(self.command(DENY_ATTACH, BATON, "info")).output
        self.assertRegex(info, r"Shared memory +yes\n +Cross-memory attach +no \(Operation not permitted\)")

    def test_a_cpu_quota(self) -> None:
        one_core = self.container(
            "mount -t tmpfs none /sys/fs/cgroup && cd /sys/fs/cgroup && echo 1000 1000 > cpu.max && mkdir cpu && "
            "echo 1000 > cpu/cpu.cfs_quota_us && echo 1000 > cpu/cpu.cfs_period_us"
        )
        outcome = self.command(*one_core, MPIEXEC, "-n", 2, "--report-bindings", DESCRIBE_JOB)
        self.assertEqual([job["cores"] for job in outcome.jobs], [1, 1])
        self.assertEqual(outcome.errors.count("is not bound"), 2)
        self.succeeded(self.command(*one_core, *EXCHANGE))

    def test_no_network_and_a_host_name_that_does_not_resolve(self) -> None:
        nameless = self.container("hostname nowhere.invalid", "--uts", "--net")
        self.succeeded(self.command(*nameless, MPIEXEC, "-host", "nowhere", *EXCHANGE[1:]))

    def test_the_launcher_as_process_1(self) -> None:
        first = self.container("true", "--pid", "--fork", "--mount-proc")
        self.succeeded(self.command(*first, *EXCHANGE))
        self.failed(self.command(*first, MPIEXEC, "-n", 2, ACTOR, "init", "1:exit=3", "hang"), 3, "rank 1 exited")

    def test_each_rank_in_a_pid_namespace_of_its_own(self) -> None:
        apart = self.container("true", "--pid", "--fork", "--mount-proc")
        self.succeeded(self.command(*EXCHANGE[:3], *apart, *EXCHANGE[3:]))
