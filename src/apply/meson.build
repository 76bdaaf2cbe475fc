apply = declare_dependency(
  link_with: static_library(
    'apply',
    'compare.c',
    'confined.c',
    'git.c',
    'guard.c',
    'ignore.c',
    'intent.c',
    'review.c',
    'route.c',
    'summary.c',
    'tree.c',
    'write.c',
  ),
  dependencies: [base, changes, jail, policy, view],
)
