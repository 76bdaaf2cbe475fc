# What the gateway and the monitor need in order to talk to the inspector.
inspector_link = declare_dependency(
  link_with: static_library('inspector_link', 'inspector.c'),
  dependencies: [base, policy],
)
