#include "audit/seal.h"

#include <inttypes.h>

#include "audit/entry.h"
#include "base/alloc.h"
#include "base/text.h"

#define SIGNATURE_DIGITS (2 * (size_t)crypto_sign_BYTES)
#define SIGNATURE_OPEN ",\"sig\":\""
#define SIGNATURE_CLOSE "\"}"

static void add_hex(struct buf *out, const void *bytes, size_t len)
{
	sodium_bin2hex((char *)buf_reserve(out, 2 * len + 1), 2 * len + 1, bytes, len);
	out->len += 2 * len;
}

static void set_hex(json_t *object, const char *key, const void *bytes, size_t len)
{
	AUTO(buf_free) struct buf hex = { 0 };

	add_hex(&hex, bytes, len);
	json_set_text(object, key, buf_text(&hex));
}

bool hex_decode(struct span text, void *out, size_t len)
{
	/* One spelling only, or a line could be changed and still pass. */
	for (size_t i = 0; i < text.len; i++)
		if (text.data[i] >= 'A' && text.data[i] <= 'F')
			return false;
	return text.len == 2 * len &&
	       sodium_hex2bin(out, len, (const char *)text.data, text.len, NULL, NULL, NULL) == 0;
}

static bool get_hex(const json_t *object, const char *key, void *out, size_t len)
{
	return hex_decode(span_of_text(json_get_text(object, key)), out, len);
}

/* Signs what `out` holds from `start` on. */
static void sign(const struct buf *out, size_t start, const struct secret_key *key,
		 uint8_t signature[crypto_sign_BYTES])
{
	crypto_sign_detached(signature, NULL, out->data + start, out->len - start, key->bytes);
}

static bool check(struct span message, struct span digits, const struct public_key *key)
{
	uint8_t signature[crypto_sign_BYTES];

	return hex_decode(digits, signature, sizeof(signature)) &&
	       crypto_sign_verify_detached(signature, message.data, message.len, key->bytes) == 0;
}

struct public_key public_key_of(const struct secret_key *secret)
{
	struct public_key key;

	crypto_sign_ed25519_sk_to_pk(key.bytes, secret->bytes);
	return key;
}

static void add_voucher_text(struct buf *out, const char *id, const struct public_key *key)
{
	buf_printf(out, "cordon record %d %s ", RECORD_VERSION, id);
	add_hex(out, key->bytes, sizeof(key->bytes));
}

void record_key_make(const struct secret_key *user, const char *id, struct record_key *key)
{
	AUTO(buf_free) struct buf text = { 0 };
	struct public_key public;

	crypto_sign_keypair(public.bytes, key->secret.bytes);
	key->signer = public_key_of(user);
	add_voucher_text(&text, id, &public);
	sign(&text, 0, user, key->voucher);
}

bool record_key_check(const json_t *first, const struct public_key *user, const char *id,
		      struct public_key *key)
{
	AUTO(buf_free) struct buf text = { 0 };

	if (!get_hex(first, "key", key->bytes, sizeof(key->bytes)))
		return false;
	add_voucher_text(&text, id, key);
	return check(buf_span(&text), span_of_text(json_get_text(first, "voucher")), user);
}

static int add_json(const char *text, size_t len, void *out)
{
	/* The one control character that Jansson leaves as it is. */
	for (const char *found; (found = memchr(text, 0x7f, len)); text = found + 1) {
		buf_add(out, text, (size_t)(found - text));
		buf_add_text(out, "\\u007F");
		len -= (size_t)(found - text) + 1;
	}
	buf_add(out, text, len);
	return 0;
}

void line_seal(struct buf *out, const struct chain *chain, const struct record_key *key,
	       const char *id, uint64_t time_us, json_t *entry)
{
	AUTO_JSON json_t *line =
		json_pack("{si ss sI ss}", "version", RECORD_VERSION, "id", id, "seq",
			  (json_int_t)chain->length + 1, "time", time_format(time_us).text);
	struct public_key public = public_key_of(&key->secret);
	uint8_t signature[crypto_sign_BYTES];
	size_t start = out->len;

	json_object_update_missing(line, entry);
	if (chain->length == 0) {
		set_hex(line, "key", public.bytes, sizeof(public.bytes));
		set_hex(line, "signer", key->signer.bytes, sizeof(key->signer.bytes));
		set_hex(line, "voucher", key->voucher, sizeof(key->voucher));
	}
	set_hex(line, "prev", chain->head, sizeof(chain->head));
	CHECK(json_dump_callback(line, add_json, out, JSON_COMPACT | JSON_ENSURE_ASCII) == 0);
	out->len--; /* the closing brace */
	sign(out, start, &key->secret, signature);
	buf_add_text(out, SIGNATURE_OPEN);
	add_hex(out, signature, sizeof(signature));
	buf_add_text(out, SIGNATURE_CLOSE);
}

bool line_is_signed(struct span line, const struct public_key *key)
{
	const struct span opening = span_of_text(SIGNATURE_OPEN);
	const struct span closing = span_of_text(SIGNATURE_CLOSE);
	size_t tail_len = opening.len + SIGNATURE_DIGITS + closing.len;

	if (line.len <= tail_len)
		return false;

	struct reader reader = reader_of(line);
	struct span message = read_span(&reader, line.len - tail_len);
	bool opened = span_equal(read_span(&reader, opening.len), opening);
	struct span digits = read_span(&reader, SIGNATURE_DIGITS);

	return opened && span_equal(reader.rest, closing) && check(message, digits, key);
}

bool line_follows(const json_t *line, const struct chain *chain)
{
	uint8_t previous[sizeof(chain->head)];

	return json_get_count(line, "seq") == chain->length + 1 &&
	       get_hex(line, "prev", previous, sizeof(previous)) &&
	       memcmp(previous, chain->head, sizeof(previous)) == 0;
}

void chain_extend(struct chain *chain, struct span line)
{
	chain->length++;
	crypto_hash_sha256(chain->head, line.data, line.len);
}

/* What a mark signs starts with a digit and a line with a brace, so neither passes for the other.
 */
void mark_seal(struct buf *out, const struct chain *chain, const struct record_key *key)
{
	uint8_t signature[crypto_sign_BYTES];
	size_t start = out->len;

	buf_printf(out, "%016" PRIx64 " ", chain->length);
	add_hex(out, chain->head, sizeof(chain->head));
	buf_add_text(out, " ");
	sign(out, start, &key->secret, signature);
	add_hex(out, signature, sizeof(signature));
	buf_add_text(out, "\n");
}

bool mark_check(struct span mark, const struct public_key *key, struct chain *chain)
{
	const size_t signed_len = MARK_SIZE - SIGNATURE_DIGITS - 1;
	uint64_t length;

	if (mark.len != MARK_SIZE || !hex_decode(span_of(mark.data, 16), &length, sizeof(length)))
		return false;
	chain->length = be64toh(length);
	return hex_decode(span_of(mark.data + 17, 2 * sizeof(chain->head)), chain->head,
			  sizeof(chain->head)) &&
	       check(span_of(mark.data, signed_len),
		     span_of(mark.data + signed_len, SIGNATURE_DIGITS), key);
}
