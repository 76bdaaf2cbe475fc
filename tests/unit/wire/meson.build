unit_tests += {'copy': [wire], 'messages': [wire], 'mux': [wire]}
fuzz_targets += {'copy': [wire], 'messages': [wire], 'mux': [wire]}
