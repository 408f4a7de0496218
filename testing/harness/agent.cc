#include "testing/harness/agent.h"

#include <algorithm>

namespace kvf::test {

using kvferry::Check;

namespace {

// A write's outcome shows at its sender, and ThreadSanitizer cannot follow that
// order through another process. Elsewhere this would hide a late copy.
void OrderWithLoopThread([[maybe_unused]] const LocalAgent& self) {
#ifdef __SANITIZE_THREAD__
  self.agent.Stats();
#endif
}

}  // namespace

kvf_list List::Resolve(uint64_t whole_region) {
  for (kvf_span& span : spans) {
    if (span.region == 0) span.region = whole_region;
  }
  for (size_t i = 0; i < strided.size(); ++i) {
    const std::vector<uint64_t>& own = offsets[offsets.size() == 1 ? 0 : i];
    if (strided[i].region == 0) strided[i].region = whole_region;
    strided[i].offsets = own.data();
    strided[i].offset_count = own.size();
  }
  return {spans.data(), spans.size(), strided.data(), strided.size()};
}

LocalAgent::LocalAgent(uint64_t size, const kvferry::Options& options)
    : buffer(size),
      agent(options),
      region(agent.Register(buffer.address(), size, Buffer::memory())),
      grant(agent.OpenGrant({{{region.id(), 0, size}}})) {}

const kvferry::Peer& LocalAgent::PeerOf(const Target& target) {
  if (!peers.contains(target.info)) {
    peers.emplace(target.info, agent.AddPeer(target.info));
  }
  return peers.at(target.info);
}

kvferry::Op LocalAgent::Read(const Target& target, Write read) {
  if (!read.label.empty()) read.source = {};
  return PeerOf(target).Read(
      {.size = sizeof(kvf_read_args),
       .token = read.token.value_or(target.token),
       .source = read.source.Resolve(target.region),
       .destination = read.destination.Resolve(region.id()),
       .label = kvferry::AsBytes(read.label),
       .timeout = read.timeout,
       .priority = read.priority,
       .bytes_per_second = read.bytes_per_second});
}

kvferry::Op LocalAgent::Start(const Target& target, Write write) {
  if (!write.label.empty()) write.destination = {};
  return PeerOf(target).Write(
      {.size = sizeof(kvf_write_args),
       .token = write.token.value_or(target.token),
       .source = write.source.Resolve(region.id()),
       .destination = write.destination.Resolve(target.region),
       .label = kvferry::AsBytes(write.label),
       .notice = kvferry::AsBytes(write.notice),
       .timeout = write.timeout,
       .priority = write.priority,
       .bytes_per_second = write.bytes_per_second});
}

Agent::Agent(uint64_t size, const kvferry::Options& options,
             std::shared_ptr<Process> process)
    : Remote(std::move(process), size, options),
      target_(Run([](LocalAgent& self) {
        return Target{self.agent.Info(), self.region.id(), self.grant.token()};
      })) {
  Refill();
}

Op Agent::Start(const Target& target, const Write& write) {
  return {process(),
          Run([](LocalAgent& self, const Target& t,
                 const Write& w) { return Export(self.Start(t, w)); },
              target, write)};
}

Op Agent::Read(const Agent& owner, const Write& read) {
  return {process(), Run([](LocalAgent& self, const Target& t,
                            const Write& r) { return Export(self.Read(t, r)); },
                         owner.target(), read)};
}

uint64_t Agent::Register(uint64_t offset, uint64_t length) {
  const uint64_t id = Run(
      [](LocalAgent& self, uint64_t o, uint64_t l) {
        kvf_region region{};
        Check(kvf_region_register(self.agent.handle(),
                                  self.buffer.address() + o, l,
                                  Buffer::memory(), &region));
        return region.id;
      },
      offset, length);
  region_offsets_[id] = offset;
  return id;
}

Grant Agent::OpenGrant(const List& spans, uint32_t access) {
  return Run(
      [](LocalAgent& self, List owned, uint32_t allowed) {
        const kvf_list list = owned.Resolve(self.region.id());
        Grant grant{};
        Check(kvf_grant_open_for(self.agent.handle(), allowed, list.spans,
                                 list.span_count, {}, &grant.handle,
                                 &grant.token));
        return grant;
      },
      spans, access);
}

void Agent::Bind(const Grant& grant, const std::string& label,
                 const List& list) {
  Run(
      [](LocalAgent& self, kvf_grant g, const std::string& name, List owned) {
        const kvf_list destination = owned.Resolve(self.region.id());
        Check(kvf_grant_bind(g, kvferry::AsBytes(name), &destination));
      },
      grant.handle, label, list);
}

Op Agent::Expect(const Grant& grant, double timeout) {
  return {process(), process().Run(
                         [](kvf_grant g, double t) {
                           kvf_op op{};
                           Check(kvf_grant_expect(g, t, &op));
                           return Export(kvferry::Op(op));
                         },
                         grant.handle, timeout)};
}

void Agent::CloseGrant(const Grant& grant) {
  process().Run([](kvf_grant g) { Check(kvf_grant_close(g)); }, grant.handle);
}

kvf_stats Agent::Stats() const {
  return Run([](LocalAgent& self) { return self.agent.Stats(); });
}

void Agent::Refill() {
  seed_ = FreshSeed();
  landed_.clear();
  Run(
      [](LocalAgent& self, uint64_t seed) {
        OrderWithLoopThread(self);
        Paint(seed, self.buffer);
        OrderWithLoopThread(self);
      },
      seed_);
}

std::vector<kvf_span> Agent::Expand(List list) const {
  list.Resolve(0);
  std::vector<kvf_span> spans = list.spans;
  for (const kvf_strided& shape : list.strided) {
    std::vector<uint64_t> starts(shape.offsets,
                                 shape.offsets + shape.offset_count);
    for (const kvf_dim& dim : std::span(shape.dims, shape.dim_count)) {
      std::vector<uint64_t> finer;
      for (const uint64_t start : starts) {
        for (uint64_t i = 0; i < dim.count; ++i) {
          finer.push_back(start + i * dim.stride);
        }
      }
      starts = std::move(finer);
    }
    for (const uint64_t start : starts) {
      spans.push_back({shape.region, shape.base + start, shape.run});
    }
  }
  for (kvf_span& span : spans) span.offset += region_offsets_.at(span.region);
  return spans;
}

void Agent::Model(const Agent& sender, const Write& write) {
  std::vector<kvf_span> sources = sender.Expand(write.source);
  size_t next = 0;
  for (kvf_span to : Expand(write.destination)) {
    while (to.length > 0) {
      kvf_span& from = sources.at(next);
      const uint64_t length = std::min(from.length, to.length);
      landed_.push_back({to.offset, length, sender.seed_, from.offset});
      for (kvf_span* span : {&from, &to}) {
        span->offset += length;
        span->length -= length;
      }
      if (from.length == 0) ++next;
    }
  }
}

std::string Agent::Difference() const {
  return Run(
      [](LocalAgent& self, uint64_t seed, const std::vector<Piece>& landed) {
        OrderWithLoopThread(self);
        std::string difference = Compare(self.buffer, seed, landed);
        OrderWithLoopThread(self);
        return difference;
      },
      seed_, landed_);
}

}  // namespace kvf::test
