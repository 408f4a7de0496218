// The private table between libkvferry.so and libkvferry_cuda.so. It is also
// the seam at which tests put a fake device, so it holds calls and no logic.
#ifndef KVFERRY_TRANSFER_STAGING_CUDA_SEAM_RUNTIME_H_
#define KVFERRY_TRANSFER_STAGING_CUDA_SEAM_RUNTIME_H_

#include <cstddef>
#include <cstdint>

extern "C" {

// Raised with any change to this file or to the structs of the kernels.
inline constexpr uint32_t kKvfCudaVersion = 4;

// The cudaError_t values that the engine tells apart.
enum {
  KVF_CUDA_SUCCESS = 0,
  KVF_CUDA_INVALID_VALUE = 1,
  KVF_CUDA_OUT_OF_MEMORY = 2,
  KVF_CUDA_NOT_READY = 600,
};

struct kvf_cuda_description {
  char name[256];
  char pci_address[32];
};

// What a thread had before it entered a device.
struct kvf_cuda_thread_state {
  void* context;
  int32_t capture_mode;
};

enum {
  KVF_CUDA_NOT_DEVICE,
  KVF_CUDA_DEVICE,
  KVF_CUDA_MANAGED,
  KVF_CUDA_OUT_OF_REACH,  // No kernel in the primary context may touch it.
};

struct kvf_cuda_allocation {
  int32_t kind;
  int32_t device;  // For KVF_CUDA_DEVICE.
  // These two, if that is the device entered.
  uint64_t end;
  int32_t read_only;
};

struct kvf_cuda_launch {
  int32_t gathers;
  uint32_t blocks;
  uint32_t task_count;
  // As the device sees them. The table is the tasks, then their forms.
  uint64_t table;
  uint64_t staging;  // A multiple of 16.
};

// Converts, and compresses or expands, a window of a chunk. Its other side is
// in device memory, as the cache holds it but closed up.
struct kvf_cuda_transcode {
  int32_t gathers;
  int32_t compressed;
  uint32_t blocks;
  uint32_t stretch_count;  // 0 if nothing is converted.
  // In the plain chunk. They are whole pieces, the last perhaps short.
  uint32_t offset;
  uint32_t length;
  uint32_t compressed_length;  // Of a scatter.
  // As the device sees them. The last three are multiples of 16.
  uint64_t stretches;
  uint64_t tally;
  uint64_t scratch;
  uint64_t chunk;
};

// Each `int` is a cudaError_t. Any call may block.
struct kvf_cuda_runtime {
  uint32_t version;
  const char* (*error_name)(int error);
  const char* (*error_text)(int error);
  int (*device_count)(int* count);
  int (*describe)(int device, kvf_cuda_description* description);

  // Selects the device, and keeps this thread's calls from breaking another's
  // graph capture. If it fails, it has changed nothing.
  int (*enter)(int device, kvf_cuda_thread_state* saved);
  void (*leave)(const kvf_cuda_thread_state* saved);

  // The rest is called only between those two.

  int (*find_allocation)(uint64_t address, kvf_cuda_allocation* allocation);
  int (*device_allocate)(void** memory, size_t size);
  int (*device_free)(void* memory);
  int (*host_allocate)(void** memory, size_t size);
  int (*host_free)(void* memory);
  // For every device.
  int (*pin)(void* memory, size_t size);
  int (*unpin)(void* memory);
  int (*device_view)(void* pinned, void** view);

  // Of the highest priority, and unordered with the default stream.
  int (*stream_create)(void** stream);
  int (*stream_destroy)(void* stream);
  int (*stream_query)(void* stream);
  int (*stream_wait)(void* stream);
  int (*stream_is_capturing)(void* stream, int* capturing);
  int (*event_create)(void** event);
  int (*event_destroy)(void* event);
  int (*event_record)(void* event, void* stream);
  int (*event_query)(void* event);

  // On a copy engine. The host side is pinned, and named by its host address.
  int (*copy)(uint64_t to, uint64_t from, size_t length, void* stream);
  int (*launch)(const kvf_cuda_launch* launch, void* stream);
  int (*transcode)(const kvf_cuda_transcode* launch, void* stream);
};

// The plugin's only export.
__attribute__((visibility("default"))) const kvf_cuda_runtime*
kvf_cuda_plugin();

}  // extern "C"

#endif  // KVFERRY_TRANSFER_STAGING_CUDA_SEAM_RUNTIME_H_
