/*
 * Linked into sanitized builds only. A jailed helper has no environment to read these from, and
 * cannot be traced, which the leak check needs. ASAN_OPTIONS turns that on for the unit tests.
 */
const char *__asan_default_options(void);
const char *__ubsan_default_options(void);

const char *__asan_default_options(void)
{
	return "detect_leaks=0:abort_on_error=1";
}

const char *__ubsan_default_options(void)
{
	return "halt_on_error=1:abort_on_error=1:print_stacktrace=1";
}
