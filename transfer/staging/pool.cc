#include "transfer/staging/pool.h"

#include <algorithm>
#include <exception>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "transfer/base/check.h"

namespace kvf {
namespace {

constexpr Duration kRetryAfterFailure = std::chrono::milliseconds(100);

size_t Less(size_t amount, size_t taken) {
  return amount - std::min(amount, taken);
}

template <typename Item>
void Reserve(std::vector<Item>& items, size_t count) {
  if (items.capacity() < count) items.reserve(2 * count);
}

}  // namespace

Lease& Lease::operator=(Lease&& other) noexcept {
  Lease ended(std::move(*this));
  pool_ = other.pool_;
  buffer_ = std::move(other.buffer_);
  companion_ = std::move(other.companion_);
  return *this;
}

Lease::~Lease() {
  if (buffer_) pool_->Quarantine(*this);
}

void Lease::Recycle() noexcept {
  if (buffer_) pool_->Recycle(*this);
}

Pool::~Pool() {
  for (const Quarantined& entry : quarantine_)
    entry.buffer->memory()->Condemn();
}

absl::StatusOr<Lease> Pool::Acquire(const std::shared_ptr<BufferDomain>& domain,
                                    bool expects_a_return) {
  DropFromQuarantine();
  if (capacity() == 0) {
    return Error(KVF_RESOURCE_EXHAUSTED,
                 "all staging is in quarantine after faults: the transport has "
                 "not given back ",
                 quarantine_.size() + abandoned_.size(),
                 " buffers, and staging_size and quarantine_size allow ",
                 config_.capacity + config_.spare,
                 " in this direction; raise the option quarantine_size");
  }
  DomainBuffers& buffers = BuffersOf(domain);
  if (buffers.idle.empty() && buffers.failure.ok()) {
    if (buffers.coming == 0 && EvictIdle(1)) Grow(buffers, config_.growth == 0);
    while (buffers.coming > 0 && buffers.coming < config_.growth && HasRoom())
      Grow(buffers, false);
  }
  if (buffers.idle.empty()) {
    // Those in use will come back, unless they have stalled.
    if (buffers.failure.ok() || expects_a_return || buffers.in_use > stalled_ ||
        buffers.coming > 0)
      return Lease();
    return std::exchange(buffers.failure, absl::OkStatus());
  }

  Reserve(quarantine_, quarantine_.size() + in_use_ + 1);
  KVF_CHECK(allocated() + quarantined() <= config_.capacity + config_.spare);
  Lease lease(this, std::move(buffers.idle.back()));
  buffers.idle.pop_back();
  --idle_;
  ++in_use_;
  ++buffers.in_use;
  return lease;
}

void Pool::Stock(const std::shared_ptr<BufferDomain>& domain, size_t count) {
  DomainBuffers& buffers = BuffersOf(domain);
  for (; count > 0 && HasRoom() && buffers.failure.ok(); --count)
    Grow(buffers, true);
}

bool Pool::IsCheapToAcquire(const std::shared_ptr<BufferDomain>& domain) const {
  const auto found =
      std::ranges::find(domains_, domain, &DomainBuffers::domain);
  if (found == domains_.end() || !found->idle.empty()) return true;
  // One that has next to none must get its share.
  return found->failure.ok() &&
         (HasRoom() || found->in_use + found->coming < 2);
}

void Pool::ReplaceStalled(size_t stalled) {
  KVF_CHECK(stalled <= in_use_);
  stalled_ = stalled;
  DropFromQuarantine();
  EvictIdle(0);
}

void Pool::DropClosedDomains() {
  for (DomainBuffers& buffers : domains_) {
    if (buffers.domain->open()) continue;
    idle_ -= buffers.idle.size();
    for (auto& buffer : std::exchange(buffers.idle, {}))
      Dispose(std::move(buffer), false);
  }
  std::erase_if(domains_, [](const DomainBuffers& buffers) {
    return !buffers.domain->open() && buffers.in_use + buffers.coming == 0;
  });
  hooks_.changed();
}

void Pool::OnTimer() {
  DropFromQuarantine();
  if (hooks_.now() < retry_at_) return;
  retry_at_ = kNever;
  for (DomainBuffers& buffers : domains_) buffers.failure = absl::OkStatus();
}

Time Pool::next_timer() const {
  return std::min(retry_at_,
                  quarantine_.empty() ? kNever : quarantine_.front().expiry);
}

size_t Pool::capacity() const { return std::min(config_.capacity, limit()); }

size_t Pool::available() const { return Less(limit(), in_use_); }

size_t Pool::replaced() const { return Less(allocated(), config_.capacity); }

size_t Pool::limit() const {
  return std::min(config_.capacity + stalled_,
                  Less(config_.capacity + config_.spare, quarantine_.size()));
}

void Pool::Recycle(Lease& lease) noexcept {
  DomainBuffers& buffers = EndLease(lease);
  lease.companion_ = nullptr;
  if (buffers.domain->open() && HasRoom() && idle_ < config_.most_idle) {
    buffers.idle.push_back(std::move(lease.buffer_));
    ++idle_;
  } else {
    Dispose(std::move(lease.buffer_), false);
  }
  hooks_.changed();
}

void Pool::Quarantine(Lease& lease) noexcept {
  EndLease(lease);
  ++ever_quarantined_;
  quarantine_.push_back({hooks_.now() + config_.quarantine_ttl,
                         std::move(lease.buffer_),
                         std::move(lease.companion_)});
  hooks_.changed();
}

Pool::DomainBuffers& Pool::EndLease(const Lease& lease) noexcept {
  DomainBuffers& buffers = *std::ranges::find(domains_, lease.buffer_->domain(),
                                              &DomainBuffers::domain);
  --buffers.in_use;
  --in_use_;
  return buffers;
}

Pool::DomainBuffers& Pool::BuffersOf(
    const std::shared_ptr<BufferDomain>& domain) {
  const auto found =
      std::ranges::find(domains_, domain, &DomainBuffers::domain);
  return found != domains_.end()
             ? *found
             : domains_.emplace_back(DomainBuffers{.domain = domain});
}

// Dropping early is as safe as dropping at the expiry, since a timer proves
// nothing: either way the address stays mapped and never serves again.
void Pool::DropFromQuarantine() {
  const Time now = hooks_.now();
  const size_t room = Less(config_.spare, stalled_);
  if (quarantine_.empty() ||
      (quarantine_.size() <= room && now < quarantine_.front().expiry))
    return;
  std::erase_if(abandoned_,
                [](const auto& buffer) { return buffer.expired(); });
  Reserve(abandoned_, abandoned_.size() + quarantine_.size());

  size_t excess = Less(quarantine_.size(), room);
  for (const bool lent : {false, true}) {  // Those given back cost nothing.
    for (Quarantined& entry : quarantine_) {
      if (excess == 0 && now < entry.expiry) break;
      if (!entry.buffer || (entry.buffer.use_count() > 1) != lent) continue;
      if (lent && abandoned_.size() * config_.buffer.bytes >=
                      config_.most_abandoned_bytes)
        break;
      if (lent) abandoned_.push_back(entry.buffer);
      Dispose(std::move(entry.buffer), true);
      excess = Less(excess, 1);
    }
  }
  std::erase_if(quarantine_,
                [](const Quarantined& entry) { return !entry.buffer; });

  // What has expired and could not be dropped starts another term.
  const auto unexpired =
      std::ranges::upper_bound(quarantine_, now, {}, &Quarantined::expiry);
  for (auto entry = quarantine_.begin(); entry != unexpired; ++entry)
    entry->expiry = now + config_.quarantine_ttl;
  std::ranges::rotate(quarantine_, unexpired);
}

// Makes room at the cost of the domain with the most idle buffers.
bool Pool::EvictIdle(size_t room_wanted) {
  const auto fits = [&] {
    return allocated() + coming_ + room_wanted <= limit();
  };
  while (idle_ > 0 && !fits()) EvictFromRichest();
  return fits();
}

void Pool::EvictFromRichest() {
  DomainBuffers& richest = *std::ranges::max_element(
      domains_, {},
      [](const DomainBuffers& buffers) { return buffers.idle.size(); });
  Dispose(std::move(richest.idle.front()), false);
  richest.idle.erase(richest.idle.begin());
  --idle_;
}

void Pool::Grow(DomainBuffers& buffers, bool on_this_thread) {
  const std::optional<Sharing> sharing = buffers.domain->sharing();
  StagingSpec spec = config_.buffer;
  spec.shareable = sharing.has_value();
  if (sharing && !sharing->aligned) spec.lead = 0;
  if (!sharing || !sharing->twinned) spec.twin_bytes = 0;
  const auto allocate =
      [&source = source_,
       spec]() -> absl::StatusOr<std::shared_ptr<StagingMemory>> {
    try {
      return source.Allocate(spec);
    } catch (const std::bad_alloc&) {
      return Error(KVF_RESOURCE_EXHAUSTED, "out of memory while adding ",
                   spec.bytes,
                   " bytes of staging; the option staging_size caps the total");
    }
  };
  ++buffers.coming;
  ++coming_;
  if (on_this_thread) return AddBuffer(buffers.domain, allocate());
  auto memory =
      std::make_shared<absl::StatusOr<std::shared_ptr<StagingMemory>>>();
  executor_.Offload([allocate, memory] { *memory = allocate(); },
                    [this, domain = buffers.domain, memory] {
                      AddBuffer(domain, std::move(*memory));
                      hooks_.changed();
                    });
}

void Pool::AddBuffer(const std::shared_ptr<BufferDomain>& domain,
                     absl::StatusOr<std::shared_ptr<StagingMemory>> memory) {
  DomainBuffers& buffers = BuffersOf(domain);
  --buffers.coming;
  --coming_;
  // Copy engines may have prepared for it, even if it is never used.
  const absl::Cleanup unless_kept = [&] {
    if (memory.ok() && *memory) Release(*std::move(memory), false);
  };
  if (!domain->open() || !HasRoom()) return;
  const absl::StatusOr<uint64_t> id =
      memory.ok() ? domain->Register(**memory) : memory.status();
  // Other domains' idle buffers may be all that `ulimit -l` allows.
  if (!id.ok() && memory.ok() && idle_ > 0 && buffers.idle.empty() &&
      buffers.in_use == 0) {
    EvictFromRichest();
    return hooks_.changed();
  }
  buffers.failure = id.status();
  if (!id.ok()) {
    retry_at_ = hooks_.now() + kRetryAfterFailure;
    return hooks_.changed();
  }
  Reserve(buffers.idle, buffers.idle.size() + buffers.in_use + 1);
  buffers.idle.push_back(
      std::make_shared<Buffer>(domain, *std::move(memory), *id));
  ++idle_;
}

void Pool::Dispose(std::shared_ptr<Buffer> buffer, bool condemn) noexcept {
  std::shared_ptr<StagingMemory> memory = buffer->memory();
  buffer = nullptr;
  Release(std::move(memory), condemn);
}

void Pool::Release(std::shared_ptr<StagingMemory> memory,
                   bool condemn) noexcept {
  const auto release = [condemn](std::shared_ptr<StagingMemory>& memory) {
    if (condemn) memory->Condemn();
    memory = nullptr;
  };
  // Releasing pages is slow, so it is for another thread, if there is the heap
  // to ask one.
  std::shared_ptr<std::shared_ptr<StagingMemory>> shared;
  try {
    hooks_.leaving(*memory);
    shared = std::make_shared<decltype(memory)>(std::move(memory));
    executor_.Offload([shared, release] { release(*shared); }, nullptr);
  } catch (const std::exception&) {
    release(shared ? *shared : memory);
  }
}

}  // namespace kvf
