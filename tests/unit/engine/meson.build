unit_tests += {
  'choice': [engine],
  'firecracker': [engine],
  'host': [engine],
  'startup': [engine],
  'template': [engine],
}
fuzz_targets += {
  'cpuinfo': [engine],
  'firecracker': [engine],
  'qmp': [engine, declare_dependency(link_args: '-Wl,--wrap=sendmsg')],
}
