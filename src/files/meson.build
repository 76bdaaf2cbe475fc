file_server = declare_dependency(
  link_with: static_library('files', 'contents.c', 'entries.c', 'nodes.c', 'request.c', 'server.c'),
  dependencies: view,
)

programs += {'cordon-files': [files('main.c'), [file_server]]}
