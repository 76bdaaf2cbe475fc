courier_sources = files('commits.c', 'courier.c', 'git.c', 'repo.c', 'restore.c', 'scan.c')
