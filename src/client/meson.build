client_needs = [base, jail, libsodium, monitor_link, policy]
client = declare_dependency(
  link_with: static_library(
    'client',
    'choice.c',
    'examine.c',
    'handle.c',
    'inspection_plan.c',
    'invocation.c',
    'planning.c',
    'policy_load.c',
    'pump.c',
    'record_plan.c',
    'record_prune.c',
    'record_summary.c',
    'reviewed.c',
    'session.c',
    'terminal.c',
    'transfer.c',
    'trust.c',
    dependencies: client_needs,
  ),
  dependencies: client_needs,
)
