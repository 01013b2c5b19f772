// What the C clients share: checks that end the process, ranks as threads, and named cases.
#include <nccl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define FAIL(...) (fprintf(stderr, "%s:%d: ", __FILE__, __LINE__), fprintf(stderr, __VA_ARGS__), fputc('\n', stderr), _exit(1))

#define GIVES(want, call)                                                                                          \
  do {                                                                                                             \
    int got_ = (call);                                                                                             \
    if (got_ != (int)(want)) FAIL("%s gave %d, want %s; last error: %s", #call, got_, #want, ncclGetLastError(NULL)); \
  } while (0)
#define OK(call) GIVES(0, call)

#define EQUAL(got, want)                                                          \
  do {                                                                            \
    double got_ = (got), want_ = (want);                                          \
    if (got_ != want_) FAIL("wrong value: %s is %g, want %g", #got, got_, want_); \
  } while (0)

#define SAYS(text) \
  if (!strstr(ncclGetLastError(NULL), text)) FAIL("the last error lacks \"%s\": %s", text, ncclGetLastError(NULL))

#define MAX_RANKS 16

struct rank {
  int rank, size;
  ncclUniqueId id;
  void (*body)(struct rank *);
};

static inline void *run_rank(void *r) {
  ((struct rank *)r)->body(r);
  return NULL;
}

static inline void on_threads(int size, void (*body)(struct rank *)) {
  pthread_t threads[MAX_RANKS];
  struct rank ranks[MAX_RANKS];
  ncclUniqueId id;
  OK(ncclGetUniqueId(&id));
  for (int i = 0; i < size; i++) {
    ranks[i] = (struct rank){i, size, id, body};
    OK(pthread_create(&threads[i], NULL, run_rank, &ranks[i]));
  }
  for (int i = 0; i < size; i++) OK(pthread_join(threads[i], NULL));
}

static inline ncclComm_t join(struct rank *r) {
  ncclComm_t comm;
  OK(ncclCommInitRank(&comm, r->size, r->id, r->rank));
  return comm;
}

struct named_case {
  const char *name;
  void (*run)(void);
};
#define CASE(name) {#name, name}

// Runs the case that the argument names, or with none lists them. A NULL name ends the cases.
static inline int run_case(int argc, char **argv, const struct named_case *c) {
  for (; c->name; c++) {
    if (argc < 2) {
      puts(c->name);
    } else if (!strcmp(argv[1], c->name)) {
      c->run();
      return puts("ok") < 0;
    }
  }
  return argc >= 2;
}
