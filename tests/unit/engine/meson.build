unit_tests += {'host': [engine], 'startup': [engine], 'template': [engine]}
fuzz_targets += {'cpuinfo': [engine], 'qmp': [engine]}
