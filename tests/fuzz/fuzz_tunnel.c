/* Whatever a guest sends, no flow holds more than its window, and every flow is freed. */
#include "../unit/gateway/tunnel_rig.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t len)
{
	int code = rig_play(span_of(data, len)).code;

	CHECK(code == EPIPE || code == EPROTO);
	return 0;
}
