programs += {'cordon-warden': [files('main.c'), [changes, view]]}
