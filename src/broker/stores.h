/* The sandbox's authority in the forms that programs in the guest read. */
#pragma once

#include <openssl/x509.h>

#include "base/buf.h"

void store_put_pem(struct buf *out, const X509 *certificate);
/* A Java key store (JKS, which every JDK reads) that trusts each certificate in `pem`. */
void store_put_java(struct buf *out, struct span pem);
