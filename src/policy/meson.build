policy = declare_dependency(
  link_with: static_library(
    'policy',
    'document.c',
    'glob.c',
    'keys.c',
    'policy.c',
    'sensitive.c',
    'tier.c',
    dependencies: libyaml,
  ),
  dependencies: [base, libyaml],
)
