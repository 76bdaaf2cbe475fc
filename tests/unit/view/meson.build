unit_tests += {'secrets': [view], 'workspace': [view]}
fuzz_targets += {'gitconfig': [view]}
