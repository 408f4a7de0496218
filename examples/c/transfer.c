/* Moves one request's cache between two transceivers: transfer [BACKEND]. */
#include <kvferry.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { kBlocks = 8, kBlockTokens = 16, kHeads = 4, kDim = 64 };

typedef uint16_t Block[2][kBlockTokens][kHeads][kDim];

static void Check(kvf_error* error) {
  if (error == NULL) return;
  fprintf(stderr, "%s\n", kvf_error_message(error));
  kvf_error_free(error);
  _Exit(EXIT_FAILURE);
}

static kvf_transceiver Open(Block* layer, const char* backend) {
  const int64_t extents[] = {kBlocks, 2, kBlockTokens, kHeads, kDim};
  kvf_tensor tensor = KVF_INIT(kvf_tensor);
  tensor.data = layer;
  tensor.axes = "block kv token head dim";
  tensor.axis_count = 5;
  tensor.extents = extents;

  kvf_group group = KVF_INIT(kvf_group);
  group.element_type = "bfloat16";
  group.element_size = 2;
  group.tensors = &tensor;
  group.tensor_count = 1;

  kvf_cache cache = KVF_INIT(kvf_cache);
  cache.groups = &group;
  cache.group_count = 1;

  const kvf_option option = {"backend", backend};
  kvf_transceiver transceiver;
  Check(kvf_transceiver_open(&cache, &option, 1, &transceiver));
  return transceiver;
}

static kvf_blocks OneBlock(const int64_t* id) {
  kvf_blocks blocks = KVF_INIT(kvf_blocks);
  blocks.ids = id;
  blocks.count = 1;
  return blocks;
}

static kvf_op Send(kvf_transceiver prefill, int64_t block) {
  const kvf_blocks blocks = OneBlock(&block);
  kvf_send_args args = KVF_INIT(kvf_send_args);
  args.id = "req-17";
  args.blocks = &blocks;
  args.group_count = 1;
  args.tokens = kBlockTokens;
  kvf_op op;
  Check(kvf_send(prefill, &args, &op));
  return op;
}

static kvf_op Receive(kvf_transceiver decode, const char* peer,
                      uint64_t incarnation, int64_t block) {
  const kvf_blocks blocks = OneBlock(&block);
  kvf_receive_args args = KVF_INIT(kvf_receive_args);
  args.id = "req-17";
  args.peers = &peer;
  args.incarnations = &incarnation; /* So that a restart fails it at once. */
  args.peer_count = 1;
  args.blocks = &blocks;
  args.group_count = 1;
  args.tokens = kBlockTokens;
  kvf_op op;
  Check(kvf_receive(decode, &args, &op));
  return op;
}

static int Succeeds(const char* side, kvf_op op) {
  kvf_result result = KVF_INIT(kvf_result);
  Check(kvf_op_wait(op, -1, &result));
  printf("%s: %s, %llu bytes over %s %s\n", side, kvf_code_name(result.code),
         (unsigned long long)result.bytes, result.transport, result.message);
  Check(kvf_op_release(op));
  return result.code == KVF_OK;
}

int main(int argc, char** argv) {
  static Block source[kBlocks];
  static Block destination[kBlocks];
  uint16_t* elements = (uint16_t*)source;
  for (size_t i = 0; i < sizeof(source) / sizeof(*elements); ++i) {
    elements[i] = (uint16_t)i;
  }

  const char* backend = argc > 1 ? argv[1] : "auto";
  const kvf_transceiver prefill = Open(source, backend);
  const kvf_transceiver decode = Open(destination, backend);
  const char* address = NULL;
  Check(kvf_transceiver_address(prefill, &address));
  uint64_t incarnation = 0;
  Check(kvf_transceiver_incarnation(prefill, &incarnation));

  const kvf_op send = Send(prefill, 3);
  const int received =
      Succeeds("decode", Receive(decode, address, incarnation, 5));
  const int sent = Succeeds("prefill", send);
  Check(kvf_transceiver_close(prefill));
  Check(kvf_transceiver_close(decode));

  const int same = memcmp(source[3], destination[5], sizeof(Block)) == 0;
  return sent && received && same ? EXIT_SUCCESS : EXIT_FAILURE;
}
