DEVICE_LAB_PACKAGES = qemu-system-x86 busybox-static kmod xz-utils ibverbs-providers e2fsprogs

.PHONY: lab-devices bench-dma

lab: lab-devices

lab-devices: with-tests ## Run device memory and peer DMA on emulated NVMe drives and VFIO devices
	@scripts/install-packages $(DEVICE_LAB_PACKAGES)
	cmake --build $(BUILD) --target lab_device_programs
	cd tests/lab && TESTED_BUILD=$(abspath $(BUILD)) python3 -B -m unittest -v test_devices

bench-dma: all ## Install fio, and measure DMA queues against it on a file in the build folder
	@scripts/install-packages fio
	python3 -B bench/dma_against_fio.py $(BUILD)
	$(BUILD)/bin/baton bench dma --folder $(BUILD) --only chains --memory main
