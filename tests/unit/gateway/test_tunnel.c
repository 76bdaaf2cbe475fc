#include "tunnel_rig.h"
#include "unit.h"

struct step {
	enum tunnel_frame_type type;
	uint16_t id;
	uint32_t len, number; /* the body is the number, cut or filled up with zeros */
};

/* clang-format off */
#define OPEN(id) { TUNNEL_OPEN, id, 2, 80 }
#define REFUSED(id) { TUNNEL_OPEN, id, 2, 0 }
/* clang-format on */

static void frames_out_of_turn_fail_the_tunnel(void **state)
{
	static const struct {
		const char *ending;
		size_t count;
		struct step steps[5];
	} rows[] = {
		{ "closed",
		  5,
		  { OPEN(2),
		    { TUNNEL_DATA, 2, FLOW_WINDOW_FIRST },
		    { TUNNEL_END, 2 },
		    { TUNNEL_CLOSE, 2 },
		    OPEN(2) } },
		{ "closed",
		  4,
		  { REFUSED(2), { TUNNEL_DATA, 2, 1 }, { TUNNEL_CLOSE, 2 }, OPEN(2) } },
		{ "closed",
		  2,
		  { OPEN(2), { TUNNEL_CREDIT, 2, 4, FLOW_WINDOW_MAX - FLOW_WINDOW_FIRST } } },
		{ "out of turn", 2, { OPEN(2), { TUNNEL_CREDIT, 2, 4, FLOW_WINDOW_MAX } } },
		{ "out of turn", 2, { OPEN(2), { TUNNEL_DATA, 2, FLOW_WINDOW_FIRST + 1 } } },
		{ "out of turn", 3, { OPEN(2), { TUNNEL_END, 2 }, { TUNNEL_DATA, 2, 1 } } },
		{ "out of turn", 2, { OPEN(2), { TUNNEL_ACCEPT, 2 } } },
		{ "out of turn", 1, { { TUNNEL_DATA, 2, 1 } } },
		{ "bad opening", 2, { OPEN(2), OPEN(2) } },
		{ "bad opening", 2, { REFUSED(2), OPEN(2) } },
		{ "bad opening", 1, { OPEN(3) } },
		{ "malformed frame", 1, { OPEN(FLOW_IDS) } },
		{ "malformed frame", 1, { { TUNNEL_NOTE, 0, TUNNEL_NOTE_MAX + 1 } } },
		{ "malformed note", 1, { { TUNNEL_NOTE, 0, 5 } } },
	};
	static const uint8_t zeros[2 * FLOW_WINDOW_FIRST];

	for (size_t i = 0; i < ARRAY_LEN(rows); i++) {
		AUTO(buf_free) struct buf bytes = { 0 };

		for (const struct step *step = rows[i].steps; step < rows[i].steps + rows[i].count;
		     step++) {
			put_u8(&bytes, (uint8_t)step->type);
			put_le16(&bytes, step->id);
			put_le32(&bytes, step->len);
			put_le32(&bytes, step->number);
			buf_add(&bytes, zeros, step->len);
			bytes.len -= 4;
		}

		struct err failure = rig_play(buf_span(&bytes));

		if (!strstr(failure.text, rows[i].ending))
			fail_msg("row %zu: %s", i, failure.text);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(frames_out_of_turn_fail_the_tunnel) };

	return cmocka_run_group_tests(tests, NULL, NULL);
}
