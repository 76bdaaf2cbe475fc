/* TLS towards the guest, with the broker's certificates, and towards servers, verified. */
#pragma once

#include <openssl/ssl.h>

#include "base/buf.h"
#include "base/map.h"
#include "policy/network_address.h"

struct tls {
	int broker_fd;
	struct buf roots; /* PEM, until the first server needs them */
	SSL_CTX *guests, *servers;
	EVP_PKEY *key;
	struct map leaves; /* X509 by host */
};

/* Loads all that OpenSSL would otherwise read from files later. */
MUST_USE int tls_init(struct tls *tls, struct err *err);
void tls_free(struct tls *tls);

/* What a guest's handshake is checked against. It must outlive the SSL. */
struct tls_expectation {
	const struct destination *to;
	char *other_name; /* set if the guest asked for another server, to be freed */
};

MUST_USE int tls_for_guest(struct tls *tls, struct tls_expectation *expected, SSL **ssl,
			   struct err *err);
MUST_USE SSL *tls_for_server(struct tls *tls, const struct destination *to, bool offer_h2);
bool tls_chose_h2(const SSL *ssl);
/* Why the handshake has just failed. */
const char *tls_failure(const SSL *ssl);
