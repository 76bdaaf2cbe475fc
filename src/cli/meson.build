cli_support = declare_dependency(
  link_with: static_library('cli', 'json.c', 'options.c', dependencies: jansson),
  dependencies: [base, jansson],
)

cli_sources = files(
  'main.c',
)

programs += {'cordon': [cli_sources, [cli_support, jail]]}
