#include "gateway/resolver.h"

#include <netdb.h>
#include <pthread.h>

#include "base/alloc.h"
#include "base/io.h"

#define THREADS_MAX 32
#define STACK_SIZE (512 * KIB)

struct lookup {
	TAILQ_ENTRY(lookup) link;
	struct resolver *resolver;
	void (*done)(void *context, const struct answers *answers); /* NULL once cancelled */
	void *context;
	bool started, threaded;
	pthread_t thread;
	char *name;
	struct answers answers; /* the thread's, until it is joined */
};

static void lookup_free(struct lookup *lookup)
{
	free(lookup->name);
	free(lookup);
}

static void add_answer(struct answers *answers, const struct addrinfo *info)
{
	const struct sockaddr_in *four = (const void *)info->ai_addr;
	const struct sockaddr_in6 *six = (const void *)info->ai_addr;

	if (info->ai_family == AF_INET)
		answers->items[answers->len++] = address_from_ipv4(&four->sin_addr);
	else
		memcpy(&answers->items[answers->len++], &six->sin6_addr, sizeof(struct address));
}

/* The families take turns (RFC 8305), so that one that is broken costs a single attempt. */
static void take_answers(struct answers *answers, const struct addrinfo *list)
{
	const struct addrinfo *next[2] = { list, list };

	for (size_t turn = 0; (next[0] || next[1]) && answers->len < ANSWERS_MAX; turn ^= 1) {
		while (next[turn] && (next[turn]->ai_family != list->ai_family) != turn)
			next[turn] = next[turn]->ai_next;
		if (next[turn]) {
			add_answer(answers, next[turn]);
			next[turn] = next[turn]->ai_next;
		}
	}
}

static void announce(struct lookup *lookup)
{
	CHECK(write_all(lookup->resolver->finished_fd, &(void *){ lookup }, sizeof(void *)) == 0);
}

static void *resolve(void *argument)
{
	struct lookup *lookup = argument;
	struct addrinfo *list;
	int r = getaddrinfo(lookup->name, NULL, &(struct addrinfo){ .ai_socktype = SOCK_STREAM },
			    &list);

	if (r == 0) {
		take_answers(&lookup->answers, list);
		freeaddrinfo(list);
	} else {
		lookup->answers.failure = gai_strerror(r);
	}
	announce(lookup);
	return NULL;
}

static void start_queued(struct resolver *resolver)
{
	struct lookup *lookup = TAILQ_FIRST(&resolver->queue);
	pthread_attr_t attributes;

	if (!lookup || resolver->running == THREADS_MAX)
		return;
	TAILQ_REMOVE(&resolver->queue, lookup, link);
	resolver->running++;
	lookup->started = true;
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, STACK_SIZE);
	lookup->threaded = pthread_create(&lookup->thread, &attributes, resolve, lookup) == 0;
	pthread_attr_destroy(&attributes);
	if (!lookup->threaded) {
		lookup->answers.failure = "the host has no room for another thread";
		announce(lookup);
	}
}

static void on_finished(struct watch *watch, uint32_t events)
{
	struct resolver *resolver = CONTAINER_OF(watch, struct resolver, finished);
	void *pointer;

	CHECK(read_full(watch->fd, &pointer, sizeof(pointer)) == sizeof(pointer));

	struct lookup *lookup = pointer;

	if (lookup->threaded)
		pthread_join(lookup->thread, NULL);
	resolver->running--;
	start_queued(resolver);
	if (lookup->done)
		lookup->done(lookup->context, &lookup->answers);
	lookup_free(lookup);
}

int resolver_open(struct resolver *resolver, struct loop *loop, struct err *err)
{
	*resolver = (struct resolver){ .finished.handle = on_finished };
	TAILQ_INIT(&resolver->queue);
	if (pipe_pair(&resolver->finished.fd, &resolver->finished_fd) < 0)
		return err_sys(err, "cannot make the resolver's pipe");
	loop_watch(loop, &resolver->finished, EPOLLIN);
	return 0;
}

struct lookup *lookup_start(struct resolver *resolver, const char *name,
			    void (*done)(void *context, const struct answers *answers),
			    void *context)
{
	struct lookup *lookup = xcalloc(1, sizeof(*lookup));

	*lookup = (struct lookup){
		.resolver = resolver, .done = done, .context = context, .name = xstrdup(name)
	};
	TAILQ_INSERT_TAIL(&resolver->queue, lookup, link);
	start_queued(resolver);
	return lookup;
}

void lookup_cancel(struct lookup *lookup)
{
	lookup->done = NULL;
	if (!lookup->started) {
		TAILQ_REMOVE(&lookup->resolver->queue, lookup, link);
		lookup_free(lookup);
	}
}
