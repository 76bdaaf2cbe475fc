unit_tests += {'glob': [policy], 'glob_git': [policy], 'policy': [policy]}
fuzz_targets += {'glob': [policy], 'policy': [policy]}
