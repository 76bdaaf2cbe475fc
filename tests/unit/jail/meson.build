unit_tests += {'confine': [jail, dependency('threads')], 'jail': [jail]}
