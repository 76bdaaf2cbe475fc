/* A proxy's URL adds at most one field to a request, and its reply is never overrun. */
#include "base/alloc.h"
#include "fuzz.h"
#include "gateway/proxy.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t len)
{
	AUTO_FREE char *url = len ? xstrndup((const char *)data, len) : xstrdup("");
	AUTO(proxy_free) struct proxy proxy = { 0 };
	struct err err;

	CHECK(proxy_parse_reply(span_of(data, len), &err) <= (int)len);
	if (proxy_parse(url, &proxy, &err) == 0)
		CHECK(!*proxy.fields || strcspn(proxy.fields, "\r\n") == strlen(proxy.fields) - 2);
	return 0;
}
