/* kvferry moves an LLM's KV cache between processes. This is its C ABI.
 *
 * Most engines need only the last part: describe the cache, open a transceiver,
 * then send or receive. Agents, regions, grants and writes are the layer below.
 *
 * Conventions, which hold unless a function says otherwise:
 *  - Errors. A function returns NULL, or else has no effect and returns an
 *    error that the caller frees. Any can fail with KVF_INVALID_ARGUMENT or
 *    KVF_INVALID_HANDLE. A transfer that fails is not an error but a result.
 *  - Handles. Zero is never valid. One that is released, of another kind, or
 *    inherited through fork() is KVF_INVALID_HANDLE.
 *  - Threads. Any function may be called from any thread at any time, and none
 *    waits for a peer except those that take a time to wait. The close of an
 *    agent or transceiver gives its peers up to half a second to hear of it.
 *  - Ownership. Input arrays and strings are the caller's again on return.
 *  - Structs. One with a `size` member is zeroed first, and `size` set to its
 *    sizeof: see KVF_INIT. Zero is every member's default. In an array of such
 *    structs, the first one's `size` is the stride.
 *  - Time is in seconds. A `timeout` of 0 means the `timeout` option. A `wait`
 *    of 0 only looks, and a negative one waits as long as it takes.
 */
#ifndef KVFERRY_H_
#define KVFERRY_H_

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C++" template <typename Struct>
Struct kvf_initialized() {
  Struct value = Struct();
  value.size = sizeof(Struct);
  return value;
}
#define KVF_INIT(type) kvf_initialized<type>()
extern "C" {
#else
#define KVF_INIT(type) ((type){.size = sizeof(type)})
#endif

#define KVF_API __attribute__((visibility("default")))

/* ---- Errors ------------------------------------------------------------- */

/* An open set: treat a code that you do not know as a failure. */
typedef int32_t kvf_code;
enum {
  KVF_OK = 0,
  KVF_CANCELLED = 1,          /* By either side, or by a release. */
  KVF_INTERNAL = 2,           /* A fault in kvferry. */
  KVF_INVALID_ARGUMENT = 3,   /* The message names which, and why. */
  KVF_DEADLINE_EXCEEDED = 4,  /* The timeout passed, on either side. */
  KVF_INVALID_HANDLE = 5,     /* Null, released or of another kind. */
  KVF_ID_REUSED = 6,          /* An id names one attempt. */
  KVF_NOT_GRANTED = 7,        /* No open grant or offer allows it. */
  KVF_RESOURCE_EXHAUSTED = 8, /* A limit, memory, or staging in quarantine. */
  KVF_MISMATCH = 9,           /* The two caches or requests disagree. */
  KVF_INCOMPLETE = 10,        /* A slice was missing or repeated. */
  KVF_OUT_OF_RANGE = 11,      /* A span or block lies outside its memory. */
  KVF_UNSUPPORTED = 12,       /* A plugin, device or feature is missing. */
  KVF_DEVICE_ERROR = 13,      /* A CUDA call failed. */
  KVF_PEER_LOST = 14,         /* Unreachable, dead, silent or restarted. */
  KVF_CORRUPTED = 15,         /* A malformed message, or a wrong checksum. */
  KVF_UNAUTHENTICATED = 16,   /* The secrets differ. */
  KVF_WRONG_VERSION = 17,     /* The protocols' major versions differ. */
  KVF_DRAINING = 18           /* This side or the peer takes no new work. */
};

typedef struct kvf_error kvf_error;

/* KVF_OK for NULL. */
KVF_API kvf_code kvf_error_code(const kvf_error* error);
/* UTF-8, valid until the error is freed. Empty for NULL. */
KVF_API const char* kvf_error_message(const kvf_error* error);
/* Accepts NULL. */
KVF_API void kvf_error_free(kvf_error* error);
/* A static string: "PEER_LOST", or "UNKNOWN" for a later release's code. */
KVF_API const char* kvf_code_name(kvf_code code);
/* A static string such as "1.2.3". */
KVF_API const char* kvf_version(void);
/* Frees text that the library allocated. Accepts NULL. */
KVF_API void kvf_text_free(char* text);

/* ---- Common types ------------------------------------------------------- */

/* clang-format off */
typedef struct kvf_agent { uint64_t id; } kvf_agent;
typedef struct kvf_region { uint64_t id; } kvf_region;
typedef struct kvf_peer { uint64_t id; } kvf_peer;
typedef struct kvf_grant { uint64_t id; } kvf_grant;
typedef struct kvf_prepared { uint64_t id; } kvf_prepared;
typedef struct kvf_scope { uint64_t id; } kvf_scope;
typedef struct kvf_transceiver { uint64_t id; } kvf_transceiver;
typedef struct kvf_queue { uint64_t id; } kvf_queue;
/* Work with exactly one outcome, such as a write, a read or a session. */
typedef struct kvf_op { uint64_t id; } kvf_op;
/* clang-format on */

typedef struct kvf_bytes {
  const void* data;
  size_t length;
} kvf_bytes;

/* See docs/options.md. One given here outranks KVFERRY_<NAME>. */
typedef struct kvf_option {
  const char* name;
  const char* value;
} kvf_option;

enum { KVF_MEMORY_HOST = 0, KVF_MEMORY_CUDA = 1 };

typedef struct kvf_memory {
  int32_t kind;   /* KVF_MEMORY_* */
  int32_t device; /* The CUDA device's ordinal. */
} kvf_memory;

enum {
  KVF_READY_NOW = 0,
  /* A recorded cudaEvent_t. Until the op is done or the grant has closed, it
   * must be neither destroyed nor recorded again. */
  KVF_READY_CUDA_EVENT = 1,
  /* A cudaStream_t: ready when what is queued on it at this call has run. */
  KVF_READY_CUDA_STREAM = 2
};

/* When kvferry may first touch some memory. */
typedef struct kvf_ready {
  int32_t kind; /* KVF_READY_* */
  void* handle;
} kvf_ready;

enum { KVF_PRIORITY_NORMAL = 0, KVF_PRIORITY_LOW = -1 };

/* ---- Logging ------------------------------------------------------------ */

enum {
  KVF_LOG_DEBUG = 0,
  KVF_LOG_INFO = 1,
  KVF_LOG_WARNING = 2,
  KVF_LOG_ERROR = 3
};

typedef void (*kvf_log_callback)(void* context, int32_t level,
                                 const char* line);

/* Sends the process's log lines of `min_level` and above to `callback`, one at
 * a time, on a thread that does nothing else. NULL restores standard error. On
 * return the previous callback is not running, and is not called again. Until
 * the first call, warnings and errors go to standard error. */
KVF_API void kvf_log_configure(int32_t min_level, kvf_log_callback callback,
                               void* context);

/* ---- Backends ----------------------------------------------------------- */

/* Its strings are never NULL, and stay valid for the life of the process. */
typedef struct kvf_backend {
  size_t size;
  const char* name;    /* As the `backend` option takes it. */
  const char* summary; /* One line. */
  int32_t reaches_other_hosts;
  int32_t can_use_rdma;    /* Given the hardware, which is not looked for. */
  int32_t loaded;          /* Its plugin has been loaded into this process. */
  kvf_code code;           /* Other than KVF_OK if it was found not to load. */
  const char* message;     /* Then the cause, and what to install. */
  const char* plugin_path; /* Empty if the plugin is missing. */
  const char* library;     /* What it is built on, such as "UCX", or empty. */
  const char* library_version; /* This and the next are empty until loaded. */
  const char* library_path;
} kvf_backend;

enum {
  /* Loads no plugin, so `code` tells only of missing or faulty files. */
  KVF_BACKENDS_NO_LOAD = 1
};

/* Lists the installed backends, in the order in which backend=auto prefers
 * them. It sets `count` to how many there are, and fills in up to `capacity`;
 * with 0, `backends` may be NULL. It loads the plugins of those that it fills
 * in, and their libraries, for good, but starts no backend. `flags` is
 * 0 or KVF_BACKENDS_NO_LOAD. */
KVF_API kvf_error* kvf_backends(uint32_t flags, kvf_backend* backends,
                                size_t capacity, size_t* count);

/* ---- Ops and their results ---------------------------------------------- */

/* Pointers stay valid until the op is released. */
typedef struct kvf_result {
  size_t size;
  int32_t done; /* If 0, the rest is not filled in. */
  kvf_code code;
  const char* message;   /* Cause, peer and stage; empty on success. */
  uint64_t bytes;        /* Payload known to have landed, as it lies here. */
  kvf_bytes aux;         /* A receive's aux, or an arrival's notice. */
  const char* transport; /* Such as "ucx/tcp"; several are joined by '+'. */
  /* Stages overlap, so they need not add up to the total. */
  double total_seconds;
  double peer_wait_seconds;
  double admission_seconds;
  double planning_seconds;
  double gather_seconds;
  double wire_seconds;
  double scatter_seconds;
  /* It failed through no fault of the request, and nobody called it off: a new
   * attempt, under a new id and perhaps with another peer, may succeed. */
  int32_t retryable;
  int32_t encrypted; /* Every byte of `bytes` crossed encrypted. */
  /* What `bytes` took on the wire, once converted and compressed. Framing is
   * left out, and a sender counts a chunk each time that it was sent. */
  uint64_t wire_bytes;
} kvf_result;

/* Waits for the outcome. Once `result->done` is set, kvferry never again
 * touches the op's memory. If `wait` passes first, that is no error and the op
 * goes on. Meanwhile this thread may do the agent's work, so it can return
 * about a millisecond after `wait`. */
KVF_API kvf_error* kvf_op_wait(kvf_op op, double wait, kvf_result* result);
/* Asks the op to stop, and tells the peer `reason`, which may be NULL. The
 * outcome follows once local copies have drained; it may still be a success. */
KVF_API kvf_error* kvf_op_cancel(kvf_op op, const char* reason);
/* Moves the deadline to `timeout` from now, unless it is later already. The
 * other side of a session follows, up to an hour ahead. Call it on every rank
 * of this side. */
KVF_API kvf_error* kvf_op_extend(kvf_op op, double timeout);
/* Cancels the op if it is live, waits for its local copies, and frees it. */
KVF_API kvf_error* kvf_op_release(kvf_op op);

/* A queue collects finished ops, of any agents and transceivers. */
KVF_API kvf_error* kvf_queue_open(kvf_queue* queue);
/* Has `op` appear in the queue once, when it is done, or now if it is already.
 * The op stays the caller's; it appears even if it has been released since. */
KVF_API kvf_error* kvf_queue_watch(kvf_queue queue, kvf_op op);
/* Has a receive appear in the queue once, when kvf_receive_wait_layer would no
 * longer wait for `layer`. That is apart from any other watch of it. */
KVF_API kvf_error* kvf_queue_watch_layer(kvf_queue queue, kvf_op op,
                                         uint32_t layer);
/* Takes up to `capacity` finished ops, waiting for the first. Closing the queue
 * ends the wait, with none. */
KVF_API kvf_error* kvf_queue_poll(kvf_queue queue, double wait, kvf_op* ops,
                                  size_t capacity, size_t* count);
/* A descriptor that is readable while the queue is not empty. It belongs to the
 * queue: poll it, but neither read nor close it. */
KVF_API kvf_error* kvf_queue_fd(kvf_queue queue, int* fd);
/* Frees the queue. Watched ops go on. */
KVF_API kvf_error* kvf_queue_close(kvf_queue queue);

/* ---- Agents: bytes between registered regions --------------------------- */

/* Starts an agent and its loop thread. Fails with KVF_UNSUPPORTED if a backend
 * cannot be had, and KVF_RESOURCE_EXHAUSTED if staging cannot be registered. */
KVF_API kvf_error* kvf_agent_open(const kvf_option* options,
                                  size_t option_count, kvf_agent* agent);
/* Cancels everything, and releases the agent's regions, grants, scopes, peers
 * and prepared lists. Each op has its outcome on return, and must still be
 * released. */
KVF_API kvf_error* kvf_agent_close(kvf_agent agent);
/* Refuses new writes in both directions with KVF_DRAINING, for good, and waits
 * until the live ones have ended or `wait` has passed. It cancels nothing.
 * `drained` says whether none is left, and the peers have heard the outcomes.
 * A close ends the wait. */
KVF_API kvf_error* kvf_agent_drain(kvf_agent agent, double wait,
                                   int32_t* drained);
/* What another agent needs for kvf_peer_add. Valid until the agent closes. It
 * is signed, so ask again after the secret has been rotated. */
KVF_API kvf_error* kvf_agent_info(kvf_agent agent, kvf_bytes* info);

/* Counters since the start, then levels now. */
typedef struct kvf_stats {
  size_t size;
  uint64_t bytes_sent;
  uint64_t bytes_received;
  uint64_t messages_sent;      /* Other than DATA, on both planes. */
  uint64_t message_bytes_sent; /* Their size, less any payload riding along. */
  uint64_t messages_refused;   /* Malformed, oversized or wrongly signed. */
  uint64_t links_retired;
  uint64_t buffers_quarantined;
  uint64_t staging_capacity_bytes; /* What the pool may hold now. */
  uint64_t staging_allocated_bytes;
  uint64_t staging_in_use_bytes;
  uint64_t quarantine_bytes;
  uint64_t peers;
  uint64_t live_writes; /* Both directions, and those still settling. */
  uint64_t live_sessions;
  uint64_t orphaned_requests; /* Asked for, with no send yet. */
  uint64_t tombstones;
  uint64_t rails_up;   /* To all peers together. */
  uint64_t rails_down; /* Broken, and with no answer since. */
  /* These six are counters again. */
  uint64_t writes_resumed; /* Incoming ones, after a break. */
  uint64_t rdma_fallbacks; /* Peers reached by TCP from a host with RDMA. */
  uint64_t numa_bindings_denied; /* Buffers not placed on the GPU's node. */
  uint64_t strangers_dropped;    /* Connections that never proved the secret. */
  uint64_t unencrypted_peers; /* Served in the clear, against encrypt=auto. */
  uint64_t secret_changes;    /* Times that `secret_file` had new contents. */
  uint64_t strangers;         /* Connections that have yet to prove it. */
  uint64_t draining;          /* 1 once a drain has begun. */
  uint64_t wire_bytes_sent;   /* Two more counters: see kvf_result. */
  uint64_t wire_bytes_received;
} kvf_stats;

KVF_API kvf_error* kvf_agent_stats(kvf_agent agent, kvf_stats* stats);
/* The metrics of docs/operating.md, in Prometheus's text format. The caller
 * frees them with kvf_text_free. */
KVF_API kvf_error* kvf_agent_metrics(kvf_agent agent, char** text);

/* Names memory, without pinning or touching it. It must stay mapped until the
 * region is released. A peer names the region by `region->id`. CUDA memory
 * fails with KVF_UNSUPPORTED where there is no plugin, driver or device. */
KVF_API kvf_error* kvf_region_register(kvf_agent agent, void* address,
                                       uint64_t length, kvf_memory memory,
                                       kvf_region* region);
/* Cancels the ops that use the region and closes the grants over it. On return
 * kvferry has let go of the memory. */
KVF_API kvf_error* kvf_region_release(kvf_region region);

/* Makes the agent that published `info` known, without contacting
 * it. Only the side that writes or reads needs to. Fails with
 * KVF_WRONG_VERSION, KVF_UNSUPPORTED (no common backend), KVF_UNAUTHENTICATED
 * or KVF_RESOURCE_EXHAUSTED. */
KVF_API kvf_error* kvf_peer_add(kvf_agent agent, kvf_bytes info,
                                kvf_peer* peer);
/* Cancels the ops made through this handle, and waits for their copies. */
KVF_API kvf_error* kvf_peer_release(kvf_peer peer);

typedef struct kvf_span {
  uint64_t region; /* A kvf_region's id, on the agent that owns the bytes. */
  uint64_t offset;
  uint64_t length;
} kvf_span;

typedef struct kvf_dim {
  uint64_t count;
  uint64_t stride; /* Bytes. */
} kvf_dim;

#define KVF_MAX_DIMS 6

/* One shape at many offsets: for each offset, for each index of `dims` with the
 * last varying fastest, the `run` bytes at base + offset + sum(index * stride).
 * Neighbours that point at the same `offsets` share them on the wire too. */
typedef struct kvf_strided {
  uint64_t region;
  uint64_t base;
  const uint64_t* offsets;
  size_t offset_count;
  uint64_t run;
  size_t dim_count;
  kvf_dim dims[KVF_MAX_DIMS];
} kvf_strided;

/* One side's bytes, in order: the spans, then the strided descriptors. Its
 * regions are all on the host, or all on one device. */
typedef struct kvf_list {
  const kvf_span* spans;
  size_t span_count;
  const kvf_strided* strided;
  size_t strided_count;
} kvf_list;

/* Whoever holds a grant's token may do what the grant allows. */
typedef struct kvf_token {
  uint8_t bytes[16];
} kvf_token;

/* Lets peers write inside `spans`, any number of times, from when `ready` has
 * fired until the grant closes. Fails with KVF_OUT_OF_RANGE. */
KVF_API kvf_error* kvf_grant_open(kvf_agent agent, const kvf_span* spans,
                                  size_t span_count, kvf_ready ready,
                                  kvf_grant* grant, kvf_token* token);

enum { KVF_ACCESS_WRITE = 1, KVF_ACCESS_READ = 2 };

/* The same, where `access` says what peers may do: either KVF_ACCESS_*, or both
 * joined by `|`. A grant that is only read may lie in read-only memory. */
KVF_API kvf_error* kvf_grant_open_for(kvf_agent agent, uint32_t access,
                                      const kvf_span* spans, size_t span_count,
                                      kvf_ready ready, kvf_grant* grant,
                                      kvf_token* token);
/* Has writes and reads that carry `label` (1 to 256 bytes) use `destination`,
 * so that the peer need not know the addresses. Replaces an earlier binding.
 * Fails with KVF_OUT_OF_RANGE or KVF_NOT_GRANTED. */
KVF_API kvf_error* kvf_grant_bind(kvf_grant grant, kvf_bytes label,
                                  const kvf_list* destination);
/* An op that succeeds with the oldest unclaimed write that has landed in the
 * grant with a notice, or else with the next. The notice is its `aux`. Once
 * 4,096 notices or 16 MiB of them are unclaimed, more are refused. */
KVF_API kvf_error* kvf_grant_expect(kvf_grant grant, double timeout,
                                    kvf_op* op);
/* Stops the grant's writes and reads, and frees it. Afterwards nothing lands in
 * it, and nothing is gathered from it. */
KVF_API kvf_error* kvf_grant_close(kvf_grant grant);

/* Admits the writes that carry `number`, which is not 0, into whichever of this
 * agent's grants they name, until the scope is fenced. A number names one
 * attempt: opening it again would admit the stragglers of the last. Fails with
 * KVF_ID_REUSED while it is open. */
KVF_API kvf_error* kvf_scope_open(kvf_agent agent, uint64_t number,
                                  kvf_scope* scope);
/* Stops the scope's writes and frees it. On return nothing of them can land any
 * more, even of one that its sender has yet to start. This waits only for local
 * copies. The grants stay open, and other writes go on. */
KVF_API kvf_error* kvf_scope_fence(kvf_scope scope);

/* Checks and plans spans of this agent's regions once, for any number of writes
 * to pick from by index. Releasing any of those regions ends the list's writes.
 * Fails with KVF_OUT_OF_RANGE. */
KVF_API kvf_error* kvf_agent_prepare(kvf_agent agent, const kvf_span* spans,
                                     size_t span_count, kvf_prepared* prepared);
/* The same for spans of a peer's regions, and writes through that handle. The
 * peer still checks each write against its grant. */
KVF_API kvf_error* kvf_peer_prepare(kvf_peer peer, const kvf_span* spans,
                                    size_t span_count, kvf_prepared* prepared);
/* Writes that have used it go on. */
KVF_API kvf_error* kvf_prepared_release(kvf_prepared prepared);

#define KVF_ALL_SPANS SIZE_MAX

/* Some spans of a prepared list, in the order of `indices`. */
typedef struct kvf_selection {
  kvf_prepared list;
  const uint64_t* indices;
  size_t count; /* KVF_ALL_SPANS takes the whole list, with no indices. */
} kvf_selection;

typedef struct kvf_write_args {
  size_t size;
  kvf_token token;
  kvf_list source;
  /* As many bytes as the source, cut anywhere, none of them named twice. */
  kvf_list destination;
  kvf_bytes label;  /* Instead of `destination`: see kvf_grant_bind. */
  kvf_bytes notice; /* Up to 1 MiB: see kvf_grant_expect. */
  kvf_ready ready;  /* Of the source. */
  double timeout;
  int32_t priority;          /* KVF_PRIORITY_* */
  uint64_t bytes_per_second; /* A cap, if not 0. */
  /* Each in place of `source` or `destination`, unless its list is 0. */
  kvf_selection prepared_source;
  kvf_selection prepared_destination;
  /* If not 0, the write lands only while the peer has this scope open. It fails
   * with KVF_UNSUPPORTED if the peer's release has no scopes. */
  uint64_t scope;
} kvf_write_args;

/* Starts a write. The source must not change until the outcome. A bad source,
 * or sizes that differ, fail the call; a bad destination fails the op, with no
 * byte written. A failed write may go on landing until the grant closes or its
 * scope is fenced, but never after a write that this agent starts later.
 * Concurrent writes are unordered. For a small one, this thread may briefly do
 * the agent's work. */
KVF_API kvf_error* kvf_write(kvf_peer peer, const kvf_write_args* args,
                             kvf_op* op);

typedef struct kvf_read_args {
  size_t size;
  kvf_token token; /* Of a grant with KVF_ACCESS_READ. */
  kvf_list source; /* In the peer's regions. */
  /* As many bytes as the source, cut anywhere, none of them named twice. */
  kvf_list destination;
  kvf_bytes label; /* Instead of `source`: see kvf_grant_bind. */
  kvf_ready ready; /* Of the destination. */
  double timeout;
  int32_t priority;          /* KVF_PRIORITY_* */
  uint64_t bytes_per_second; /* A cap, if not 0. */
  /* Each in place of `source` or `destination`, unless its list is 0. */
  kvf_selection prepared_source;
  kvf_selection prepared_destination;
} kvf_read_args;

/* Starts a read, which the peer answers with a write. The source must not
 * change until the outcome. A bad destination, or sizes that differ, fail the
 * call; a bad source fails the op, with no byte written. After any other
 * failure the destination is unspecified, but nothing more lands in it. The op
 * fails with KVF_UNSUPPORTED if the peer's release cannot be read. */
KVF_API kvf_error* kvf_read(kvf_peer peer, const kvf_read_args* args,
                            kvf_op* op);

/* Sends 1 byte to 1 MiB to the peer's inbox, with no region or grant. The op
 * succeeds once the message is there. Concurrent messages are unordered. It
 * fails with KVF_UNSUPPORTED if the peer's release has no inbox. */
KVF_API kvf_error* kvf_peer_notify(kvf_peer peer, kvf_bytes message,
                                   double timeout, kvf_op* op);
/* An op that succeeds with the oldest message in the inbox as its `aux`, or
 * else with the next. Once 4,096 messages or 16 MiB of them are unclaimed, more
 * are refused. */
KVF_API kvf_error* kvf_agent_expect(kvf_agent agent, double timeout,
                                    kvf_op* op);

/* Turns `count` (address, length) pairs into spans of one region, which begins
 * at `region_address` in its owner's address space. Fails with
 * KVF_OUT_OF_RANGE. */
KVF_API kvf_error* kvf_spans_from_addresses(uint64_t region,
                                            uint64_t region_address,
                                            uint64_t region_length,
                                            const uint64_t* addresses,
                                            const uint64_t* lengths,
                                            size_t count, kvf_span* spans);

/* Where a region lies in its owner's address space. */
typedef struct kvf_region_extent {
  uint64_t region;
  uint64_t address;
  uint64_t length;
} kvf_region_extent;

/* The same for many regions, which may overlap and come in any order. Each pair
 * must lie inside one of them. */
KVF_API kvf_error* kvf_spans_from_address_table(const kvf_region_extent* table,
                                                size_t table_size,
                                                const uint64_t* addresses,
                                                const uint64_t* lengths,
                                                size_t count, kvf_span* spans);

/* ---- Transceivers: a request's cache between ranks ---------------------- */

/* One layer's K, V or both. Each axis is named kv, block, token, head or dim.
 * One named twice is tiled, outer first. With no head axis, every rank holds
 * the same data. With no token axis, blocks move whole. See docs/layouts.md. */
typedef struct kvf_tensor {
  size_t size;
  void* data;
  uint32_t layer;   /* Its number in the whole model. */
  const char* axes; /* Such as "kv block token head dim". */
  size_t axis_count;
  const int64_t* extents;
  const int64_t* strides; /* Bytes; NULL means dense, in row-major order. */
} kvf_tensor;

/* Layers that share a block list. Ranks match their groups by name. */
typedef struct kvf_group {
  size_t size;
  const char* name;          /* NULL means "kv". */
  const char* element_type;  /* Such as "bfloat16". See `convert`. */
  uint32_t element_size;     /* Bytes. */
  const kvf_tensor* tensors; /* Two of one layer are its K, then its V. */
  size_t tensor_count;
  uint32_t total_heads; /* In the model; 0 means this rank's times tp_size. */
  /* Where heads do not divide evenly over the ranks: this rank's first. */
  int32_t has_first_head;
  uint32_t first_head;
  /* NULL, or a scale for each K and V of each layer, by ascending layer. A
   * value is its element times that. The type must be one that `convert` takes.
   */
  const float* scales;
  size_t scale_count;
  uint64_t flags; /* KVF_GROUP_* */
} kvf_group;

/* Every context-parallel rank holds all of the group's tokens. */
enum { KVF_GROUP_CP_REPLICATED = 1 };

/* As cp_interleave: each rank holds one run of the request's blocks. The lowest
 * ranks each take one block that is left over. */
#define KVF_CP_CONTIGUOUS UINT64_MAX

typedef struct kvf_cache {
  size_t size;
  const kvf_group* groups;
  size_t group_count;
  kvf_memory memory;
  uint32_t tp_rank;
  uint32_t tp_size; /* 0 means 1, as for pp_size. */
  uint32_t pp_rank;
  uint32_t pp_size;
  uint32_t total_layers;   /* In the model; 0 if not known. */
  const char* fingerprint; /* If both sides give one, they must be equal. */
  /* Receives from caches of another element type, or with other scales. The
   * types are float32, bfloat16, float16, float8_e4m3fn and float8_e5m2. */
  int32_t convert;
  /* Names the model's weights. If both sides give one, they must be equal, and
   * the fingerprints are not compared. */
  const char* weights_digest;
  /* Context parallelism: token t is on rank (t / cp_interleave) % cp_size, and
   * each rank packs its tokens in order into its own blocks. For the last two,
   * 0 means 1. A side has tp_size * pp_size * cp_size ranks. */
  uint32_t cp_rank;
  uint32_t cp_size;
  uint64_t cp_interleave;
} kvf_cache;

/* Starts one rank. The cache's memory must stay mapped until it closes. Fails
 * as kvf_agent_open and kvf_region_register do, or if it cannot listen. */
KVF_API kvf_error* kvf_transceiver_open(const kvf_cache* cache,
                                        const kvf_option* options,
                                        size_t option_count,
                                        kvf_transceiver* transceiver);
/* Cancels every session. Each has its outcome on return, and must still be
 * released. */
KVF_API kvf_error* kvf_transceiver_close(kvf_transceiver transceiver);
/* Refuses new sessions with KVF_DRAINING, for good, tells the peers, and waits
 * until the live ones have ended or `wait` has passed. It cancels nothing.
 * `drained` says whether none is left, and the peers have heard the outcomes.
 * A close ends the wait. */
KVF_API kvf_error* kvf_transceiver_drain(kvf_transceiver transceiver,
                                         double wait, int32_t* drained);
/* "host:port", for the other side's `peers`. Valid until it closes. */
KVF_API kvf_error* kvf_transceiver_address(kvf_transceiver transceiver,
                                           const char** address);
/* A random number, never 0, that tells this transceiver from an earlier or a
 * later one at its address. See kvf_receive_args. */
KVF_API kvf_error* kvf_transceiver_incarnation(kvf_transceiver transceiver,
                                               uint64_t* incarnation);
/* As kvf_agent_stats and kvf_agent_metrics. */
KVF_API kvf_error* kvf_transceiver_stats(kvf_transceiver transceiver,
                                         kvf_stats* stats);
KVF_API kvf_error* kvf_transceiver_metrics(kvf_transceiver transceiver,
                                           char** text);
/* An op that succeeds once the transceiver at `address` has answered on both
 * planes. It spares the first session the wait for a connection, and compares
 * no caches. It fails with KVF_UNAUTHENTICATED, KVF_WRONG_VERSION,
 * KVF_UNSUPPORTED (no common backend), or KVF_PEER_LOST once the peer has been
 * silent for `timeout` or the `peer_timeout` option, whichever is shorter. */
KVF_API kvf_error* kvf_transceiver_probe(kvf_transceiver transceiver,
                                         const char* address, double timeout,
                                         kvf_op* op);
/* Cancels the sessions named `id`. If there is none yet, the first send or
 * receive of that id is cancelled as it starts, for as long as ended ids are
 * remembered (docs/options.md). `reason` may be NULL. */
KVF_API kvf_error* kvf_transceiver_cancel(kvf_transceiver transceiver,
                                          const char* id, const char* reason);

/* These two are for a rank that will receive `id` from `peers`, and has yet to
 * call kvf_receive. Neither waits, nor says whether the peers heard.
 *
 * Moves the deadline of each peer's send to `timeout` from now, at most an
 * hour, unless it is later already. A peer with no such send ignores it. */
KVF_API kvf_error* kvf_transceiver_extend_remote_send(
    kvf_transceiver transceiver, const char* id, const char* const* peers,
    size_t peer_count, double timeout);
/* As kvf_transceiver_cancel, and cancels the peers' sends too, begun or not. */
KVF_API kvf_error* kvf_transceiver_cancel_remote_send(
    kvf_transceiver transceiver, const char* id, const char* const* peers,
    size_t peer_count, const char* reason);

/* A request's blocks in one group. Entries that hold no token from
 * `first_token` up to the session's `tokens` are ignored, so they may be
 * placeholders. A group with no token axis moves every block in `ids`; to move
 * none, leave it empty and set `first_token` to `tokens`. Under context
 * parallelism, `ids` and `first_block` count this rank's own blocks, and
 * `first_token` the whole request. */
typedef struct kvf_blocks {
  size_t size;
  const int64_t* ids;
  size_t count;
  /* Earlier tokens do not move: the receiver has them already, or they have
   * left a sliding window. A sender must hold all that the receiver wants. */
  uint64_t first_token;
  /* How many of the request's leading blocks `ids` leaves out. */
  uint64_t first_block;
} kvf_blocks;

typedef struct kvf_send_args {
  size_t size;
  const char* id;           /* Up to 256 bytes; it names one attempt. */
  const kvf_blocks* blocks; /* One for each group, in the cache's order. */
  size_t group_count;
  uint64_t tokens;
  /* If set, nothing moves until kvf_send_slice, which takes aux and ready.
   * `group_count` may then be 0, and each slice brings its own blocks. */
  int32_t sliced;
  /* Up to 1 MiB. Give it on every rank, or on the last stage's first. */
  kvf_bytes aux;
  kvf_ready ready;
  double timeout;
  int32_t priority;          /* KVF_PRIORITY_* */
  uint64_t bytes_per_second; /* A cap on the whole session, if not 0. */
  /* How many groups of ranks receive it, up to 256; 0 means 1. Groups with the
   * same number of ranks, if above 1, need the `instance` option. */
  uint64_t receivers;
} kvf_send_args;

/* Sends a request's cache, which must not change until the outcome. It ends
 * when each receiving group has succeeded or failed, and succeeds if every rank
 * of them all has what it asked for. A bad block id fails the call with
 * KVF_OUT_OF_RANGE. */
KVF_API kvf_error* kvf_send(kvf_transceiver transceiver,
                            const kvf_send_args* args, kvf_op* op);

/* How a send ended for one receiving group. Its strings are never NULL, and
 * stay valid until the op is released. */
typedef struct kvf_delivery {
  size_t size;
  const char* instance; /* The group's `instance` option. */
  const char* peer; /* The address of its lowest rank that was heard from. */
  uint32_t ranks;   /* 0 if no rank of it asked. */
  kvf_code code;
  const char* message;
  int32_t retryable;
  uint64_t bytes;
} kvf_delivery;

/* For a send that is done, sets `count` to its number of receivers, and fills
 * in up to `capacity`, in the order in which the groups were first heard from.
 * With 0, `deliveries` may be NULL. Until it is done, `count` is 0. */
KVF_API kvf_error* kvf_send_deliveries(kvf_op op, kvf_delivery* deliveries,
                                       size_t capacity, size_t* count);

/* Half-open ranges of the model's layers and the request's tokens. They are cut
 * to what this rank holds, so UINT32_MAX and UINT64_MAX mean "to the end".
 * Groups with no token axis go with the slice that has the request's last
 * token. */
typedef struct kvf_slice {
  size_t size;
  uint32_t layer_begin;
  uint32_t layer_end;
  uint64_t token_begin;
  uint64_t token_end;
  kvf_ready ready;
  int32_t last;  /* No slice follows. The last one may be empty. */
  kvf_bytes aux; /* Only with `last`. */
  /* None, or in place of the send's, a list for each group. They need hold only
   * this slice's tokens. */
  const kvf_blocks* blocks;
  size_t group_count;
} kvf_slice;

/* Marks part of a sliced send as ready. Slices that overlap in what a
 * receiver wants, or that leave a gap in it by the last, fail the session with
 * KVF_INCOMPLETE. Does nothing to a session that has failed. */
KVF_API kvf_error* kvf_send_slice(kvf_op op, const kvf_slice* slice);

typedef struct kvf_receive_args {
  size_t size;
  const char* id;
  const char* const* peers; /* Every sending rank's address, in any order. */
  size_t peer_count;
  const kvf_blocks* blocks; /* One for each group, in the cache's order. */
  size_t group_count;
  uint64_t tokens;
  kvf_ready ready; /* Of the destination blocks. */
  double timeout;
  /* NULL, or for each of `peers` the incarnation that began the send, or 0 for
   * any. If another answers at that address, the send died with its process,
   * and the receive fails at once with KVF_PEER_LOST. */
  const uint64_t* incarnations;
} kvf_receive_args;

/* Asks for a request's cache, before or after its send begins. Slots outside
 * the wanted tokens are left alone; after a failure the wanted ones are
 * unspecified. A block id that is out of range, or listed twice, fails the
 * call. */
KVF_API kvf_error* kvf_receive(kvf_transceiver transceiver,
                               const kvf_receive_args* args, kvf_op* op);
/* Waits until all of model layer `layer` has landed, the session has ended, or
 * `wait` has passed, and says whether the layer has landed. */
KVF_API kvf_error* kvf_receive_wait_layer(kvf_op op, uint32_t layer,
                                          double wait, int32_t* landed);

typedef struct kvf_offer_args {
  size_t size;
  const char* key;          /* Up to 256 bytes. Keys are apart from ids. */
  const kvf_blocks* blocks; /* One for each group, in the cache's order. */
  size_t group_count;
  uint64_t tokens;
  kvf_bytes aux; /* For every pull; as in kvf_send_args. */
  kvf_ready ready;
  double lease;              /* As a timeout. kvf_op_extend renews it. */
  int32_t priority;          /* KVF_PRIORITY_* */
  uint64_t bytes_per_second; /* A cap on all its pulls together, if not 0. */
} kvf_offer_args;

/* On return, any number of ranks may pull these blocks, which must not change
 * until the outcome. The op succeeds when it is withdrawn, and fails with
 * KVF_DEADLINE_EXCEEDED when its lease ends, or at once with KVF_ID_REUSED
 * while another offer has the key. Its `bytes` are those of all its pulls. */
KVF_API kvf_error* kvf_offer(kvf_transceiver transceiver,
                             const kvf_offer_args* args, kvf_op* op);
/* Ends an offer, and fails the pulls of it that are under way. This waits only
 * for local copies. On return the op is done, so the blocks and the key may be
 * used again. The op must still be released. */
KVF_API kvf_error* kvf_offer_withdraw(kvf_op op);
/* As kvf_receive, from the offers whose key is `args->id`. It may be repeated,
 * and `tokens` may be fewer than were offered, unless the offer has contiguous
 * shards or a group with no token axis. It does not wait for an offer: with
 * none, the op fails with KVF_NOT_GRANTED, and with KVF_UNSUPPORTED if a peer's
 * release has no offers. */
KVF_API kvf_error* kvf_pull(kvf_transceiver transceiver,
                            const kvf_receive_args* args, kvf_op* op);

/* A rank's vote while its op is not done. */
#define KVF_VOTE_PENDING (-1)

/* Reduces the ranks' votes (each a result's code, or KVF_VOTE_PENDING) to one
 * that is the same in any order. A cancel outranks a failure, which outranks
 * pending; success needs every rank. Each rank must still see its own op done
 * before it reuses its blocks. */
KVF_API kvf_error* kvf_consensus(const kvf_code* votes, size_t count,
                                 kvf_code* agreed);

#ifdef __cplusplus
} /* extern "C" */
#endif

#endif /* KVFERRY_H_ */
