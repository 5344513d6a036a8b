BUILD_PACKAGES += libfabric-dev libbpf-dev
TEST_PACKAGES += iproute2 mpich clang libibverbs-dev
LAB_PACKAGES = qemu-system-x86 busybox-static kmod xz-utils ibverbs-providers

.PHONY: lab
lab: with-tests ## Run the network's tests between two emulated hosts with Soft-RoCE
	@scripts/install-packages $(LAB_PACKAGES)
	cmake --build $(BUILD) --target lab_programs
	cd tests/lab && ./guest.py 'LAB_RDMA=1 TESTED_BUILD=$(abspath $(BUILD)) python3 -B -m unittest -v test_hosts'
	cd tests/loss && ../lab/guest.py --counted-time \
	  'TESTED_BUILD=$(abspath $(BUILD)) ../lab/hosts --switch --rdma python3 -B -m unittest -v test_lab'
