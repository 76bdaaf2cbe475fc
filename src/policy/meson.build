policy = declare_dependency(
  link_with: static_library(
    'policy',
    'document.c',
    'glob.c',
    'keys.c',
    'network.c',
    'network_address.c',
    'network_codec.c',
    'network_rule.c',
    'policy.c',
    'sensitive.c',
    'tier.c',
    dependencies: libyaml,
  ),
  dependencies: [base, libyaml],
)
