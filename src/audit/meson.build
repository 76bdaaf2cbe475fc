# All that the gateway and the inspector need.
audit_event = declare_dependency(
  link_with: static_library('audit_event', 'event.c'),
  dependencies: base,
)
