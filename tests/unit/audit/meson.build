unit_tests += {
  'entry': [audit],
  'fold': [audit],
  'index': [audit_query],
  'record': [audit],
}
fuzz_targets += {'net_event': [audit], 'record_log': [audit]}
