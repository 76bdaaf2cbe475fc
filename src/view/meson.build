view = declare_dependency(
  link_with: static_library(
    'view',
    'git.c',
    'gitconfig.c',
    'places.c',
    'workspace.c',
  ),
  dependencies: [base, jail, wire],
)
