#include "transfer/staging/cuda/fake/machine.h"

#include <random>
#include <utility>
#include <vector>

#include "transfer/base/thread.h"
#include "transfer/staging/cuda/fake/fake_gpu.h"

namespace kvf::cuda::fake {

Machine& Machine::Get() {
  static Machine* const machine = [] {
    auto* created = new Machine;
    StartThread("fake-gpu", [created] { created->Run(); }).detach();
    return created;
  }();
  return *machine;
}

void Machine::Pause() {
  std::this_thread::sleep_for(std::chrono::microseconds(20));
}

void* Machine::NewHandle() { return reinterpret_cast<void*>(++last_handle_); }

Stream* Machine::FindStream(void* handle, int device) {
  if (handle == nullptr) return &default_streams_[device];
  const auto stream = streams.find(handle);
  return stream == streams.end() || stream->second.device != device
             ? nullptr
             : &stream->second;
}

void Machine::Queue(Stream& stream, std::function<bool()> step) {
  stream.steps.push_back(std::move(step));
  queued_.notify_one();
}

void Machine::Run() {
  std::minstd_rand random;
  std::vector<Stream*> busy;
  const auto find_work = [&] {
    busy.clear();
    for (auto& [handle, stream] : streams) busy.push_back(&stream);
    for (auto& [device, stream] : default_streams_) busy.push_back(&stream);
    std::erase_if(busy,
                  [](const Stream* stream) { return stream->steps.empty(); });
    return !busy.empty();
  };
  while (true) {
    Pause();
    std::unique_lock lock(mutex_);
    queued_.wait(lock, find_work);
    Stream& stream = *busy[random() % busy.size()];
    if (latched == 0 && !held && stream.steps.front()())
      stream.steps.pop_front();
    if (latched == 0) continue;
    for (Stream* dropped : busy) dropped->steps.clear();
  }
}

void Reset() {
  const LockedMachine machine;
  machine->calls.clear();
  machine->hooks.clear();
  machine->latched = 0;
  machine->held = false;
}

void HoldDevice(bool held) { LockedMachine()->held = held; }

void Gate(void* stream, std::function<bool()> passable) {
  const LockedMachine machine;
  machine->Queue(*machine->FindStream(stream, CurrentDevice()),
                 std::move(passable));
}

void SetCapturing(void* stream, bool capturing) {
  LockedMachine()->streams.at(stream).capturing = capturing;
}

void Intercept(const std::string& call, std::function<int()> hook) {
  LockedMachine()->hooks[call] = std::move(hook);
}

void Latch(int error) {
  const LockedMachine machine;
  machine->latched = error;
  for (auto& [handle, stream] : machine->streams) stream.steps.clear();
}

void SplitAllocation(uint64_t address) {
  LockedMachine()->space.Split(address);
}

void MakeReadOnly(uint64_t address) {
  LockedMachine()->space.MakeReadOnly(address);
}

std::byte* Backing(uint64_t address, size_t length) {
  const LockedMachine machine;
  const AddressSpace::Range* range = machine->space.Find(address);
  if (range == nullptr || !range->Holds(address, length)) return nullptr;
  return range->bytes + (address - range->address);
}

int CallCount(const std::string& call) { return LockedMachine()->calls[call]; }

size_t LiveObjects() {
  const LockedMachine machine;
  return machine->space.size() + machine->streams.size() +
         machine->events.size();
}

}  // namespace kvf::cuda::fake
