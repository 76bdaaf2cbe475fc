cli_support = declare_dependency(
  link_with: static_library('cli', 'json.c', 'options.c', dependencies: jansson),
  dependencies: [base, jansson],
)

cli_sources = files(
  'apply.c',
  'diff.c',
  'discard.c',
  'doctor.c',
  'init.c',
  'main.c',
  'policy.c',
  'policy_flags.c',
  'policy_show.c',
  'report.c',
  'result.c',
  'run.c',
  'staged.c',
  'trust.c',
)

programs += {'cordon': [cli_sources, [apply, cli_support, client, jail]]}
