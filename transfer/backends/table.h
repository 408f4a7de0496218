// The private boundary between libkvferry.so and a backend plugin. Each side
// has its own C++ runtime, so only C types cross it, and no exception does.
// backend.h says what each function means.
#ifndef KVFERRY_TRANSFER_BACKENDS_TABLE_H_
#define KVFERRY_TRANSFER_BACKENDS_TABLE_H_

#include <cstddef>
#include <cstdint>

namespace kvf::table {

// Changes with any change to this file.
inline constexpr uint32_t kVersion = 6;
inline constexpr char kEntrySymbol[] = "kvferry_backend_table";

// Valid until the next call on the same backend.
struct Text {
  const char* data;
  size_t size;
};

// The caller provides it, and `code` is KVF_OK unless the call fails.
struct Failure {
  int32_t code;
  char message[1024];
};

struct Config {
  Text host;
  Text near_pci_device;
  Text rdma_port;
  bool has_rdma_port;
  bool require_rdma;
  uint16_t first_port;
  uint16_t last_port;
  Text advertised_host;
  uint16_t advertised_port;
  void* context;
  void (*log)(void* context, int32_t level, Text line);
  Text (*prove)(void* context, Text statement);
};

struct Description {
  Text address;
  uint64_t max_message_bytes;
  uint32_t tag_bits;
  bool shares_staging;
  bool sending_is_the_limit;
  bool uses_agents_port;
  bool wait_fd_may_be_nested;
  int wait_fd;
};

// export.h's LinkedLibrary.
struct Library {
  char version[64];
  const void* symbol;
};

struct Buffer {
  uint64_t memory;
  void* data;
  size_t length;
};

struct Event {
  uint8_t kind;
  int32_t code;
  Text message;
  uint64_t id;
  size_t length;
  uint64_t peer_memory;
};

struct Events {
  const Event* data;
  size_t size;
};

struct Instance;

struct Functions {
  uint32_t version;
  Library (*library)();
  Instance* (*open)(const Config*, Description*, Failure*);
  void (*close)(Instance*);
  bool (*reaches)(const Instance*, Text address);
  uint64_t (*connect)(Instance*, Text address, Text via, Failure*);
  uint64_t (*await)(Instance*, Text address, Failure*);
  // Returns whether it took `socket`.
  bool (*adopt)(Instance*, int socket, Text introduction);
  void (*hang_up_on_callers)(Instance*);
  void (*disconnect)(Instance*, uint64_t endpoint);
  Text (*transport)(Instance*, uint64_t endpoint);
  uint64_t (*register_memory)(Instance*, void* data, size_t length, Failure*);
  void (*deregister)(Instance*, uint64_t memory);
  bool (*send)(Instance*, uint64_t endpoint, uint64_t tag, Buffer, uint64_t op,
               Failure*);
  bool (*receive)(Instance*, uint64_t tag, Buffer, uint64_t op, Failure*);
  void (*cancel_receive)(Instance*, uint64_t op);
  bool (*progress)(Instance*, Events*);
  bool (*prepare_to_sleep)(Instance*);
  // Takes `memfd`, even if it fails.
  uint64_t (*share)(Instance*, uint64_t endpoint, void* data, size_t length,
                    int memfd, Failure*);
  int (*take_peer_memory)(Instance*, uint64_t endpoint, uint64_t peer_memory,
                          Failure*);
  bool (*send_in_place)(Instance*, uint64_t endpoint, uint64_t tag,
                        uint64_t peer_memory, size_t length, uint64_t op,
                        Failure*);
};

}  // namespace kvf::table

#endif  // KVFERRY_TRANSFER_BACKENDS_TABLE_H_
