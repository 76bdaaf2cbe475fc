engine_needs = [base, jail, jansson, libsodium, policy, view, wire]

engine = declare_dependency(
  link_with: static_library(
    'engine',
    'cache.c',
    'container.c',
    'cpu.c',
    'engine.c',
    'fetch.c',
    'findings.c',
    'hosted.c',
    'initramfs.c',
    'kernel.c',
    'modules.c',
    'qemu/prepare.c',
    'qemu/qemu.c',
    'qemu/qmp.c',
    'qemu/snapshot.c',
    'qemu/spawn.c',
    'scratch.c',
    'template.c',
    'wake.c',
    dependencies: engine_needs,
  ),
  dependencies: engine_needs,
)
