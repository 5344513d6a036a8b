# Short names for CMake's commands. `make help` lists them.
BUILD ?= build
PREFIX ?= /usr/local
SANITIZE ?=

BUILD_PACKAGES = g++ cmake ninja-build python3 libcli11-dev libfmt-dev libhwy-dev libhwloc-dev liburing-dev
TEST_PACKAGES = $(BUILD_PACKAGES) libgtest-dev librapidcheck-dev libmpich-dev util-linux
LINT_PACKAGES = $(TEST_PACKAGES) clang-format clang-tidy shellcheck python3-venv git

CONFIGURE = cmake -S . -B $(BUILD) -G Ninja --log-level=WARNING -DBATON_SANITIZE=$(SANITIZE) $(if $(SANITIZE),'-DBATON_ABIS=standard;mpich')
# GCC's LeakSanitizer misreads the size of dynamic thread-local blocks at some addresses, and then crashes.
CTEST = ASAN_OPTIONS=intercept_tls_get_addr=0 ctest --test-dir $(BUILD) --output-on-failure --no-tests=error

.PHONY: all install demo test test-threads sanitize lint-tools lint bench outside conformance clean help with-tests
.NOTPARALLEL:

all: ## Build build/bin and build/lib
	@[ -f $(BUILD)/build.ninja ] || $(CONFIGURE) -DBATON_TESTS=OFF
	cmake --build $(BUILD)

install: all ## Copy them to PREFIX
	cmake --install $(BUILD) --prefix $(PREFIX)

demo: ## Install what is missing, build, and run the halo exchange
	@scripts/install-packages $(BUILD_PACKAGES)
	@$(MAKE) --no-print-directory all
	$(BUILD)/bin/baton run -n 2 $(BUILD)/examples/halo/halo

with-tests:
	@scripts/install-packages $(TEST_PACKAGES)
	@$(CONFIGURE) -DBATON_TESTS=ON

test: with-tests all ## Install what is missing, build, and run the tests
	$(CTEST)

test-threads: with-tests
	cmake --build $(BUILD) --target threads_tests
	$(CTEST) -L threads

sanitize: ## Run the tests under ASan and UBSan, and those with threads under TSan
	$(MAKE) test BUILD=$(BUILD)-asan SANITIZE=address,undefined
	$(MAKE) test-threads BUILD=$(BUILD)-tsan SANITIZE=thread

lint-tools:
	@scripts/install-packages $(LINT_PACKAGES)

lint: lint-tools with-tests all ## Check format, layers, C++, Python and shell
	scripts/lint $(BUILD)

bench: all ## Build the benchmarks into build/bench
	cmake --build $(BUILD) --target benchmarks

outside: all ## Install other people's MPI benchmarks, and run them on Baton
	@scripts/install-packages netpipe-mpich2
	scripts/outside.py $(BUILD)/bin/baton

conformance: all ## Install MPICH's and mpi4py's tests, and run them; PARTS="pt2pt mpi4py" runs some
	@scripts/install-packages libmpich-dev mpich dpkg-dev make python3-dev python3-venv python3-h5py-mpi
	python3 -B tests/conformance/run.py $(BUILD) $(PARTS)

include $(wildcard make/*.mk)

clean: ## Remove everything that was built
	rm -rf $(BUILD) $(BUILD)-asan $(BUILD)-tsan

help:
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' $(MAKEFILE_LIST) | expand -t 17
