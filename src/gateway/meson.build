subdir('inspect')

# The pure part.
gateway_protocols = declare_dependency(
  link_with: static_library(
    'gateway_protocols',
    'hello.c',
    'proxy.c',
    'screen.c',
    dependencies: [inspect_http, policy],
  ),
  dependencies: [inspect_http, policy],
)

# For the monitor.
gateway_starter = declare_dependency(
  link_with: static_library('gateway_starter', 'start.c', dependencies: [jail, policy]),
  dependencies: [jail, policy],
)

programs += {
  'cordon-gateway': [
    files(
      'connection.c',
      'dial.c',
      'main.c',
      'notes.c',
      'publish.c',
      'report.c',
      'resolver.c',
      'rules.c',
    ),
    [audit_event, dependency('threads'), gateway_protocols, inspector_link, jail, wire],
  ],
}
