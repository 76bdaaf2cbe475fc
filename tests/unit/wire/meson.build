unit_tests += {'messages': [wire], 'mux': [wire]}
fuzz_targets += {'messages': [wire], 'mux': [wire]}
