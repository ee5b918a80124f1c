// SPDX-License-Identifier: MIT
/* The benchmark on UCX's tagged messages, with a worker for one thread. */
#include <stdio.h>
#include <ucp/api/ucp.h>

#include "pair.h"

static ucp_context_h context;
static ucp_worker_h worker;
static ucp_ep_h endpoint;
static ucs_status_ptr_t requests[BENCH_WINDOW_MAX];
static const ucp_request_param_t plain;

static void must(ucs_status_t status)
{
	if (unlikely(status != UCS_OK))
		bench_die("UCX: %s", ucs_status_string(status));
}

static void finish(ucs_status_ptr_t request)
{
	ucs_status_t status;

	if (!UCS_PTR_IS_PTR(request)) {
		must(UCS_PTR_STATUS(request));
		return;
	}
	while ((status = ucp_request_check_status(request)) == UCS_INPROGRESS)
		ucp_worker_progress(worker);
	ucp_request_free(request);
	must(status);
}

static void start(struct bench_job *job)
{
	static char theirs[64 * KIB];
	const ucp_params_t features = { .field_mask = UCP_PARAM_FIELD_FEATURES,
					.features = UCP_FEATURE_TAG };
	const ucp_worker_params_t threads = { .field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
					      .thread_mode = UCS_THREAD_MODE_SINGLE };
	const ucp_ep_params_t remote = { .field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
					 .address = (const ucp_address_t *)theirs };
	ucp_address_t *mine;
	size_t len;

	shunt_pair_start(job);
	snprintf(job->library, sizeof(job->library), "UCX %s", ucp_get_version_string());
	must(ucp_init(&features, NULL, &context));
	must(ucp_worker_create(context, &threads, &worker));
	must(ucp_worker_get_address(worker, &mine, &len));
	shunt_pair_exchange(mine, len, theirs, sizeof(theirs));
	ucp_worker_release_address(worker, mine);
	must(ucp_ep_create(worker, &remote, &endpoint));
}

static void stop(void)
{
	shunt_pair_stop();
	ucp_worker_destroy(worker);
	ucp_cleanup(context);
}

static void progress(void)
{
	ucp_worker_progress(worker);
}

static ucs_status_ptr_t start_send(const void *buf, size_t len)
{
	return ucp_tag_send_nbx(endpoint, buf, len, 0, &plain);
}

static ucs_status_ptr_t start_recv(void *buf, size_t len)
{
	return ucp_tag_recv_nbx(worker, buf, len, 0, UINT64_MAX, &plain);
}

static void send_one(const void *buf, size_t len, int peer)
{
	finish(start_send(buf, len));
}

static void recv_one(void *buf, size_t len, int peer)
{
	finish(start_recv(buf, len));
}

static void finish_all(size_t count)
{
	for (size_t i = 0; i < count; i++)
		finish(requests[i]);
}

static void send_stream(const struct bench_stream *stream)
{
	for (size_t i = 0; i < stream->count; i++)
		requests[i] = start_send(stream->buf + i * stream->stride, stream->len);
	finish_all(stream->count);
}

static void recv_stream(const struct bench_stream *stream)
{
	for (size_t i = 0; i < stream->count; i++)
		requests[i] = start_recv(stream->buf + i * stream->stride, stream->len);
	finish_all(stream->count);
}

int main(int argc, char **argv)
{
	static const struct bench_backend ucx = {
		.operations = BENCH_MESSAGES,
		.start = start,
		.stop = stop,
		.maximum = shunt_pair_maximum,
		.progress = progress,
		.send = send_one,
		.recv = recv_one,
		.send_stream = send_stream,
		.recv_stream = recv_stream,
	};

	return shunt_bench_run(&ucx, argc, argv);
}
