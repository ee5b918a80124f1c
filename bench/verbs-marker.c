// SPDX-License-Identifier: MIT
/*
 * Preloaded, it gives callgrind a name for ibv_post_send(), which is inlined into
 * its callers as a jump to a nameless function of the provider.
 */
#include <dlfcn.h>
#include <infiniband/verbs.h>

static __typeof__(ibv_post_send) *provider_post_send;

static int verbs_call(struct ibv_qp *qp, struct ibv_send_wr *chain, struct ibv_send_wr **bad)
{
	/* Forbids a tail call, which would hide the return. */
	volatile int err = provider_post_send(qp, chain, bad);

	return err;
}

struct ibv_context *ibv_open_device(struct ibv_device *device)
{
	__typeof__(ibv_open_device) *open_device = dlsym(RTLD_NEXT, "ibv_open_device");
	struct ibv_context *context = open_device(device);

	if (context) {
		provider_post_send = context->ops.post_send;
		context->ops.post_send = verbs_call;
	}
	return context;
}
