/* SPDX-License-Identifier: MIT */
/* A short digest that is the same in every process, for telling values apart. It is no secret. */
#ifndef SHUNT_BASE_DIGEST_H
#define SHUNT_BASE_DIGEST_H

#include <sodium.h>

static inline uint64_t shunt_digest(const void *data, size_t len)
{
	static const unsigned char key[crypto_shorthash_KEYBYTES];
	uint64_t digest;

	crypto_shorthash((unsigned char *)&digest, data, len, key);
	return digest;
}

#endif
