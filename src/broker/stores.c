/* Reads the host's roots, as PEM, without parsing the certificates. */
#include "broker/stores.h"

#include <endian.h>
#include <openssl/err.h>
#include <openssl/pem.h>

#include "base/alloc.h"
#include "base/text.h"

/* The layout is that of OpenJDK's sun.security.provider.JavaKeyStore. */
#define JKS_MAGIC 0xfeedfeed
#define JKS_VERSION 2
#define JKS_TRUSTED_CERTIFICATE 2
/* The usual password in UTF-16, and the format's fixed salt. */
#define JKS_DIGEST_START "\0c\0h\0a\0n\0g\0e\0i\0tMighty Aphrodite"

void store_put_pem(struct buf *out, const X509 *certificate)
{
	BIO *text = BIO_new(BIO_s_mem());
	char *data;

	CHECK(text && PEM_write_bio_X509(text, certificate));

	long len = BIO_get_mem_data(text, &data);

	buf_add(out, data, (size_t)len);
	BIO_free(text);
}

static void put_be32(struct buf *out, uint32_t value)
{
	value = htobe32(value);
	buf_add(out, &value, sizeof(value));
}

static void put_java_text(struct buf *out, const char *text)
{
	uint16_t len = htobe16((uint16_t)strlen(text));

	buf_add(out, &len, sizeof(len));
	buf_add_text(out, text);
}

static void put_entry(struct buf *out, uint32_t number, struct span der)
{
	AUTO_FREE char *alias = xasprintf("root-%u", number);

	put_be32(out, JKS_TRUSTED_CERTIFICATE);
	put_java_text(out, alias);
	buf_add(out, &(uint64_t){ 0 }, sizeof(uint64_t)); /* when it was added */
	put_java_text(out, "X.509");
	put_be32(out, (uint32_t)der.len);
	buf_add(out, der.data, der.len);
}

static uint32_t put_entries(struct buf *out, struct span pem)
{
	BIO *text = BIO_new_mem_buf(pem.data, (int)pem.len);
	uint32_t count = 0;

	CHECK(text);
	while (!BIO_eof(text)) {
		char *name = NULL, *header = NULL;
		uint8_t *der = NULL;
		long len;

		if (PEM_read_bio(text, &name, &header, &der, &len) &&
		    text_equal(name, PEM_STRING_X509))
			put_entry(out, count++, span_of(der, (size_t)len));
		OPENSSL_free(name);
		OPENSSL_free(header);
		OPENSSL_free(der);
	}
	ERR_clear_error();
	BIO_free(text);
	return count;
}

void store_put_java(struct buf *out, struct span pem)
{
	AUTO(buf_free) struct buf entries = { 0 };
	AUTO(buf_free) struct buf digested = { 0 };
	uint32_t count = put_entries(&entries, pem);
	size_t start = sizeof(JKS_DIGEST_START) - 1;
	uint8_t digest[SHA_DIGEST_LENGTH];

	buf_add(&digested, JKS_DIGEST_START, start);
	put_be32(&digested, JKS_MAGIC);
	put_be32(&digested, JKS_VERSION);
	put_be32(&digested, count);
	buf_add(&digested, entries.data, entries.len);
	CHECK(SHA1(digested.data, digested.len, digest));
	buf_add(out, digested.data + start, digested.len - start);
	buf_add(out, digest, sizeof(digest));
}
