FUZZ_SECONDS ?= 60
ALGORITHM_SOURCES = tests/collective/fuzz.cpp src/collective/custom/program.cpp src/collective/custom/proof.cpp \
                    src/os/error.cpp src/os/ranks_text.cpp src/os/settings.cpp src/os/text.cpp cmake/fmt.cpp

.PHONY: fuzz-algorithms

fuzz-algorithms: ## Install Clang, and fuzz the parser and the proof of algorithms for FUZZ_SECONDS
	@scripts/install-packages clang libclang-rt-dev libfmt-dev
	mkdir -p $(BUILD)/fuzz-algorithms/corpus
	sed -n '/^baton-algorithm/,/^```/{/^```/!p}' docs/algorithms.md > $(BUILD)/fuzz-algorithms/corpus/seed
	printf '#include "%s"\n' $(ALGORITHM_SOURCES) | clang++ -std=c++20 -O1 -g1 -I. -Isrc -D_GLIBCXX_ASSERTIONS \
	  -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all -xc++ - -o $(BUILD)/fuzz-algorithms/fuzz
	cd $(BUILD)/fuzz-algorithms && ./fuzz -max_total_time=$(FUZZ_SECONDS) -max_len=1024 -timeout=20 corpus
