# The pure part.
net_protocols = files('dns.c', 'packet.c')

net_sources = net_protocols + files(
  'capture.c',
  'names.c',
  'net.c',
  'ports.c',
  'routes.c',
  'sockets.c',
  'trap_loopback.c',
  'trap_tun.c',
)
