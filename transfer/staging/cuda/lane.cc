#include "transfer/staging/cuda/lane.h"

#include <algorithm>
#include <new>
#include <utility>

#include "transfer/staging/cuda/planner.h"
#include "transfer/staging/host/outcomes.h"

namespace kvf::cuda {

absl::StatusOr<Lane> Lane::Open(Device device, uint32_t blocks) {
  Lane lane(device, blocks);
  KVF_ASSIGN_OR_RETURN(lane.stream_, device.CreateStream());
  KVF_ASSIGN_OR_RETURN(lane.finished_, device.CreateEvent());
  KVF_ASSIGN_OR_RETURN(lane.host_table_, device.AllocatePinned(kTableBytes));
  KVF_ASSIGN_OR_RETURN(lane.device_table_, device.Allocate(kTableBytes));
  KVF_RETURN_IF_ERROR(lane.Warm());
  return lane;
}

absl::Status Lane::Warm() {
  for (const int32_t gathers : {0, 1}) {
    const kvf_cuda_launch empty{.gathers = gathers,
                                .blocks = 1,
                                .table = AddressOf(device_table_.get())};
    Note(device_.runtime->launch(&empty, stream_.get()),
         "loading the copy kernels");
  }
  status_.Update(transcoder_.Open(stream_.get()));
  Note(device_.runtime->stream_wait(stream_.get()), "trying the copy kernels");
  return status_;
}

bool Lane::Note(int error, std::string_view doing) {
  status_.Update(device_.Check(error, doing));
  return status_.ok();
}

bool Lane::CopyLongRun(bool gathers, Extent run, uint64_t staging) {
  if (!status_.ok()) return true;
  const int error = device_.runtime->copy(gathers ? staging : run.address,
                                          gathers ? run.address : staging,
                                          run.length, stream_.get());
  // A run may cross from one allocation into its neighbour. The copy engines
  // refuse that, harmlessly, and the kernel does not mind.
  if (error == KVF_CUDA_INVALID_VALUE) return false;
  Note(error, "queuing a copy");
  return true;
}

uint64_t Lane::QueueCopy(const CopyJob& job, uint64_t position, uint64_t length,
                         uint64_t address, uint64_t view) {
  const uint32_t skew = view % kLineBytes;
  const Round round = PlanRound(
      *job.list, position, length, skew, static_cast<Task*>(host_table_.get()),
      [&](Extent run, uint32_t staged) {
        return CopyLongRun(job.gathers(), run, address - skew + staged);
      });

  const kvf_cuda_runtime& runtime = *device_.runtime;
  const kvf_cuda_launch launch{
      .gathers = job.gathers() ? 1 : 0,
      .blocks = std::min(blocks_,
                         1 + round.task_count / (kBlockThreads / kTeamThreads)),
      .task_count = round.task_count,
      .table = AddressOf(device_table_.get()),
      .staging = view - skew};
  if (status_.ok() && round.task_count > 0 &&
      Note(runtime.copy(launch.table, AddressOf(host_table_.get()),
                        round.table_bytes, stream_.get()),
           "uploading descriptors")) {
    Note(runtime.launch(&launch, stream_.get()), "launching a copy kernel");
  }
  return round.bytes;
}

void Lane::Queue(absl::FunctionRef<void()> queue) try {
  queue();
  if (status_.ok()) {
    Note(device_.runtime->event_record(finished_.get(), stream_.get()),
         "recording an event");
  }
} catch (const std::bad_alloc&) {
  // Long runs may be queued already, so the round ends as any failed one does.
  status_.Update(kOutOfHeap);
}

void Lane::QueueTranscodingStep() {
  const auto copy = [this](uint64_t position, uint64_t length,
                           uint64_t scratch) -> absl::StatusOr<uint64_t> {
    const uint64_t taken =
        QueueCopy(*transcoder_.job(), position, length, scratch, scratch);
    KVF_RETURN_IF_ERROR(status_);
    return taken;
  };
  Queue([&] { status_.Update(transcoder_.QueueStep(stream_.get(), copy)); });
}

uint64_t Lane::Start(const CopyJob& job, uint64_t offset, uint64_t view) {
  uint64_t length = job.length - offset;
  if (job.transcodes()) {
    transcoder_.Begin(job, view);
    QueueTranscodingStep();
    return length;
  }
  Queue([&] {
    length = QueueCopy(job, job.position + offset, length,
                       AddressOf(job.staged().data()) + offset,
                       view + job.staging_offset + offset);
  });
  return length;
}

std::optional<absl::StatusOr<uint64_t>> Lane::Poll() {
  if (status_.ok()) {
    const int error = device_.runtime->event_query(finished_.get());
    if (error == KVF_CUDA_NOT_READY) return std::nullopt;
    if (Note(error, "copying")) {
      if (transcoder_.job() == nullptr) return 0;
      if (!transcoder_.has_step()) return transcoder_.Finish();
      QueueTranscodingStep();
      return std::nullopt;
    }
  }
  // The event may never have been recorded, and would then read as complete,
  // while copies queued before the failure still run.
  if (device_.runtime->stream_query(stream_.get()) == KVF_CUDA_NOT_READY) {
    return std::nullopt;
  }
  transcoder_.Abandon();
  return std::exchange(status_, absl::OkStatus());
}

}  // namespace kvf::cuda
