changes = declare_dependency(
  link_with: static_library(
    'changes',
    'compact.c',
    'control.c',
    'entry.c',
    'hash.c',
    'journal.c',
    'lock.c',
    'log.c',
    'progress.c',
    'set.c',
    'sets.c',
    'stager.c',
    'writer.c',
    dependencies: libsodium,
  ),
  dependencies: [base, wire, jail, libsodium],
)
