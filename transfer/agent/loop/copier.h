#ifndef KVFERRY_TRANSFER_AGENT_LOOP_COPIER_H_
#define KVFERRY_TRANSFER_AGENT_LOOP_COPIER_H_

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/functional/any_invocable.h"
#include "transfer/base/hash_map.h"
#include "transfer/staging/copy_engine.h"

namespace kvf {

// Hands each copy to the engine for its memory, and each completion to whoever
// asked. Loop thread only.
class Copier {
 public:
  using Callback = absl::AnyInvocable<void(const CopyDone&)>;

  // `engine` outlives the copier, and is added before any list names its
  // memory.
  void AddEngine(kvf_memory memory, CopyEngine& engine) {
    engines_.push_back({memory, &engine});
  }

  void Submit(CopyJob job, Callback callback);
  // Tells the engines, as soon as no job uses `staging`.
  void Forget(const StagingMemory& staging);
  // Returns whether anything was done, or remains to be done on this thread.
  bool Poll();
  // For an agent that has failed: lets the copies under way finish, and calls
  // nobody. Returns whether they all have.
  bool Drain();

 private:
  struct Engine {
    kvf_memory memory;
    CopyEngine* engine;
  };

  struct Job {
    Callback callback;
    std::shared_ptr<StagingMemory> staging;
    bool then_forget = false;
  };

  bool Collect();

  std::vector<Engine> engines_;
  HashMap<uint64_t, Job> jobs_;
  uint64_t last_ticket_ = 0;
  // Reported by an engine, and perhaps not handled yet. It has room for every
  // job, so that no completion is lost to a full heap.
  std::vector<CopyDone> done_;
};

}  // namespace kvf

#endif  // KVFERRY_TRANSFER_AGENT_LOOP_COPIER_H_
