unit_tests += {'http1': [inspect_http], 'judge': [inspect_http], 'broker': [authority]}
fuzz_targets += {
  'http1': [inspect_http],
  'judge': [inspect_http],
  'broker': [authority],
  'inspector': [inspector, inspector_link],
}
