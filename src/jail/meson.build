jail = declare_dependency(
  link_with: static_library(
    'jail',
    'confine.c',
    'filter.c',
    'jail.c',
    'root.c',
    'userns.c',
    dependencies: libseccomp,
  ),
  dependencies: [base, libseccomp],
)
