/* A client in plain C99: on each backend, two processes make a write between
 * their agents and then a session between their transceivers. */
#define _POSIX_C_SOURCE 200809L

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "kvferry.h"

#define REQUIRE(condition) require(condition, #condition)

enum { kBlocks = 4, kBlockTokens = 16, kTokenBytes = 4096 };
enum { kBlockBytes = kBlockTokens * kTokenBytes };

static unsigned char cache[kBlocks * kBlockBytes];

/* What the sender is told, besides the receiving agent's info. */
typedef struct invitation {
  kvf_token token;
  uint64_t address, region;
} invitation;

static void require(int condition, const char* what) {
  if (condition) return;
  fprintf(stderr, "untrue: %s\n", what);
  exit(1);
}

static void check(kvf_error* error) {
  require(error == NULL, kvf_error_message(error));
}

static unsigned char pattern(size_t i) { return (unsigned char)(1 + i % 251); }

static void finish(kvf_op op, uint64_t bytes) {
  kvf_result result = KVF_INIT(kvf_result);
  check(kvf_op_wait(op, -1, &result));
  require(result.code == KVF_OK, result.message);
  REQUIRE(result.done && result.bytes == bytes);
  check(kvf_op_release(op));
}

/* The cache holds the sender's first `length` bytes at `offset`, and no more.
 */
static void verify_and_clear(size_t offset, size_t length) {
  for (size_t i = 0; i < sizeof cache; ++i) {
    const int inside = i >= offset && i < offset + length;
    REQUIRE(cache[i] == (inside ? pattern(i - offset) : 0));
    cache[i] = 0;
  }
}

static kvf_agent open_agent(const kvf_option* option, kvf_region* region) {
  const kvf_memory host = {KVF_MEMORY_HOST, 0};
  kvf_agent agent;
  check(kvf_agent_open(option, 1, &agent));
  check(kvf_region_register(agent, cache, sizeof cache, host, region));
  return agent;
}

static kvf_transceiver open_transceiver(const kvf_option* option) {
  const int64_t extents[] = {kBlocks, kBlockTokens, kTokenBytes};
  const kvf_tensor tensor = {.size = sizeof tensor,
                             .data = cache,
                             .axes = "block token dim",
                             .axis_count = 3,
                             .extents = extents};
  const kvf_group group = {.size = sizeof group,
                           .element_type = "uint8",
                           .element_size = 1,
                           .tensors = &tensor,
                           .tensor_count = 1};
  const kvf_cache layout = {
      .size = sizeof layout, .groups = &group, .group_count = 1};
  kvf_transceiver transceiver;
  check(kvf_transceiver_open(&layout, option, 1, &transceiver));
  return transceiver;
}

static void run_sender(const kvf_option* option, int line) {
  static char info[1 << 16];
  invitation invited;
  kvf_region region;
  kvf_peer peer;
  kvf_op op;
  for (size_t i = 0; i < sizeof cache; ++i) cache[i] = pattern(i);

  const kvf_agent agent = open_agent(option, &region);
  REQUIRE(read(line, &invited, sizeof invited) == sizeof invited);
  const ssize_t info_length = read(line, info, sizeof info);
  REQUIRE(info_length > 0);
  check(kvf_peer_add(agent, (kvf_bytes){info, (size_t)info_length}, &peer));
  const uint64_t address = invited.address + 7, length = 100000;
  const kvf_span source = {region.id, 0, length};
  kvf_span destination;
  check(kvf_spans_from_addresses(invited.region, invited.address, sizeof cache,
                                 &address, &length, 1, &destination));
  const kvf_write_args write_args = {.size = sizeof write_args,
                                     .token = invited.token,
                                     .source = {&source, 1},
                                     .destination = {&destination, 1},
                                     .notice = {"!", 1}};
  check(kvf_write(peer, &write_args, &op));
  finish(op, length);

  const kvf_transceiver transceiver = open_transceiver(option);
  const int64_t ids[] = {0, 1};
  const kvf_blocks blocks = {.size = sizeof blocks, .ids = ids, .count = 2};
  const kvf_send_args send_args = {sizeof send_args, "req", &blocks, 1, 20};
  const char* own = NULL;
  check(kvf_transceiver_address(transceiver, &own));
  REQUIRE(write(line, own, strlen(own) + 1) > 0);
  check(kvf_send(transceiver, &send_args, &op));
  finish(op, 20 * kTokenBytes);
  check(kvf_transceiver_close(transceiver));
  check(kvf_agent_close(agent));
}

static void run_receiver(const kvf_option* option, int line) {
  char sender[256];
  kvf_region region;
  kvf_grant grant;
  kvf_bytes info;
  kvf_op op;

  const kvf_agent agent = open_agent(option, &region);
  const kvf_span whole = {region.id, 0, sizeof cache};
  invitation invited = {.address = (uintptr_t)cache, .region = region.id};
  check(kvf_grant_open(agent, &whole, 1, (kvf_ready){KVF_READY_NOW, NULL},
                       &grant, &invited.token));
  check(kvf_agent_info(agent, &info));
  REQUIRE(write(line, &invited, sizeof invited) > 0);
  REQUIRE(write(line, info.data, info.length) > 0);
  check(kvf_grant_expect(grant, 0, &op));
  finish(op, 100000);
  check(kvf_grant_close(grant));
  verify_and_clear(7, 100000);

  const kvf_transceiver transceiver = open_transceiver(option);
  const char* const peers[] = {sender};
  const int64_t ids[] = {2, 3};
  const kvf_blocks blocks = {.size = sizeof blocks, .ids = ids, .count = 2};
  const kvf_receive_args args = {sizeof args, "req", peers, 1, &blocks, 1, 20};
  REQUIRE(read(line, sender, sizeof sender) > 0);
  check(kvf_receive(transceiver, &args, &op));
  finish(op, 20 * kTokenBytes);
  /* A receiver may close the moment it has its outcome. */
  check(kvf_transceiver_close(transceiver));
  check(kvf_agent_close(agent));
  verify_and_clear(2 * kBlockBytes, 20 * kTokenBytes);
}

int main(void) {
  enum { kMostBackends = 16 };
  kvf_backend backends[kMostBackends] = {{.size = sizeof(kvf_backend)}};
  size_t count = 0;
  check(kvf_backends(KVF_BACKENDS_NO_LOAD, backends, kMostBackends, &count));
  REQUIRE(count > 0 && count <= kMostBackends);
  for (size_t b = 0; b < count; ++b) {
    const kvf_option option = {"backend", backends[b].name};
    int ends[2];
    fprintf(stderr, "%s\n", option.value);
    REQUIRE(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) == 0);
    for (int side = 0; side < 2; ++side) {
      if (fork() != 0) continue;
      alarm(120);
      close(ends[1 - side]);
      (side == 0 ? run_sender : run_receiver)(&option, ends[side]);
      exit(0);
    }
    close(ends[0]);
    close(ends[1]);
    int statuses[2];
    REQUIRE(wait(&statuses[0]) > 0 && wait(&statuses[1]) > 0);
    REQUIRE(statuses[0] == 0 && statuses[1] == 0);
  }
  return 0;
}
