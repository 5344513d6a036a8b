.PHONY: stress
stress: with-tests all ## An hour of random traffic, 1,000 kills and exhausted limits; PARTS="Kills Limits" runs some
	cd tests/stress && PYTHONPATH=../launcher TESTED_BUILD=$(abspath $(BUILD)) \
	  python3 -B test_stress.py --verbose $(PARTS)
