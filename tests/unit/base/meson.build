unit_tests += {'bytes': [base], 'child': [base], 'collections': [base], 'files': [base], 'text': [base]}
fuzz_targets += {'text': [base]}
