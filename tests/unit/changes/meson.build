rig = declare_dependency(sources: 'rig.c', include_directories: '..', dependencies: [stage, cmocka])
courier = declare_dependency(sources: courier_sources)

unit_tests += {
  'records': [base, wire],
  'store': [rig],
  'stage': [rig],
  'courier': [rig, courier],
}
fuzz_targets += {'record': [base, wire], 'journal': [changes], 'flush': [stage]}
