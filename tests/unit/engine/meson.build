unit_tests += {'choice': [engine], 'host': [engine], 'startup': [engine], 'template': [engine]}
fuzz_targets += {'cpuinfo': [engine], 'qmp': [engine]}
