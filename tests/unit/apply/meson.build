unit_tests += {'commits': [apply], 'holds': [apply], 'patch': [apply], 'write': [apply]}
fuzz_targets += {'git_output': [apply], 'intent': [apply], 'progress': [changes], 'review': [apply]}
