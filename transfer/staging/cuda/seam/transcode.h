// What a block of the transcoding kernels does. It takes a piece at a time,
// alone, in shared memory. It builds for the host too, where tests run it.
//
// `Block` has Each(body), which runs body(thread) on every thread and then
// waits for them all, and atomic Add, Min and Or on shared memory. What lies
// outside Each is the same on every thread. `Memory` is as in kernel.h, with an
// atomic Add(address, value) too.
#ifndef KVFERRY_TRANSFER_STAGING_CUDA_SEAM_TRANSCODE_H_
#define KVFERRY_TRANSFER_STAGING_CUDA_SEAM_TRANSCODE_H_

#include <cstddef>

#include "transfer/staging/codec/rounding.h"
#include "transfer/staging/cuda/seam/kernel.h"
#include "transfer/staging/cuda/seam/piece_coder.h"

namespace kvf::cuda {

// A Segment, cut to a window. It ends where the next begins.
struct Stretch {
  uint32_t scratch_offset;
  uint32_t window_offset;
  Encoding stored;
  Encoding sent;
  uint16_t stored_size;  // Both are 1 if it is only bytes.
  uint16_t sent_size;
  bool converts;
};

// What the blocks of one chunk share.
struct Tally {
  uint32_t end;  // Of the pieces that have been placed.
  uint32_t malformed;
};

template <typename Block, typename Memory>
class Transcoding {
 public:
  KVF_SHARED Transcoding(Block& block, Memory& memory, Workspace& shared,
                         const kvf_cuda_transcode& launch,
                         const Stretch* stretches)
      : block_(block),
        memory_(memory),
        shared_(shared),
        launch_(launch),
        stretches_(stretches) {}

  template <bool kGathers>
  KVF_SHARED void Run(uint32_t block_index) {
    for (begin_ = block_index * codec::kPieceBytes; begin_ < launch_.length;
         begin_ += launch_.blocks * codec::kPieceBytes) {
      length_ = codec::Least(codec::kPieceBytes, launch_.length - begin_);
      kGathers ? Gather() : Scatter();
    }
  }

 private:
  KVF_SHARED uint64_t PlainAddress() const {
    return launch_.chunk + launch_.offset + begin_;
  }
  KVF_SHARED uint64_t EntryAddress() const {
    return launch_.chunk + (launch_.offset + begin_) / codec::kPieceBytes *
                               sizeof(codec::Entry);
  }

  KVF_SHARED void Gather() {
    if (launch_.stretch_count == 0) {
      LoadCells(launch_.scratch + begin_, length_, shared_.plain);
    } else {
      ForEachElement([&](const Stretch& in, uint64_t address, uint8_t* sent) {
        uint32_t bits = LoadBits(address, in.stored_size);
        if (in.converts) bits = Converted(bits, in.stored, in.sent);
        for (uint32_t i = 0; i < in.sent_size; ++i) sent[i] = bits >> 8 * i;
      });
    }
    if (launch_.compressed == 0)
      return StoreBytes(shared_.plain, length_, PlainAddress());

    codec::Entry entry = PieceCoder<Block>(block_, shared_, length_).Compress();
    const uint32_t size = codec::Aligned(codec::SectionsOf(entry, length_).end);
    block_.Each([&](uint32_t thread) {
      if (thread != 0) return;
      entry.offset = memory_.Add(launch_.tally + offsetof(Tally, end), size);
      shared_.entry = entry;
      for (uint32_t at = 0; at < sizeof entry; at += 4)
        memory_.Store(EntryAddress() + at,
                      codec::Read<uint32_t>(BytesOf(entry) + at));
    });
    StoreBytes(entry.mode == codec::Mode::kRaw ? shared_.plain : shared_.coded,
               size, launch_.chunk + shared_.entry.offset);
  }

  KVF_SHARED void Scatter() {
    if (launch_.compressed == 0) {
      LoadCells(PlainAddress(), length_, shared_.plain);
    } else if (!Expand()) {
      // The scatter goes ahead, and must not land an earlier request's bytes.
      block_.Each([&](uint32_t thread) {
        for (uint32_t at = thread; at < length_; at += kCoderThreads)
          shared_.plain[at] = 0;
        if (thread == 0)
          memory_.Store(launch_.tally + offsetof(Tally, malformed),
                        uint32_t{1});
      });
    }
    if (launch_.stretch_count == 0)
      return StoreBytes(shared_.plain, length_, launch_.scratch + begin_);
    ForEachElement([&](const Stretch& in, uint64_t address, uint8_t* sent) {
      uint32_t bits = 0;
      for (uint32_t i = 0; i < in.sent_size; ++i)
        bits |= uint32_t{sent[i]} << 8 * i;
      if (in.converts) bits = Converted(bits, in.sent, in.stored);
      StoreBits(address, in.stored_size, bits);
    });
  }

  KVF_SHARED bool Expand() {
    block_.Each([&](uint32_t thread) {
      if (4 * thread >= sizeof(codec::Entry)) return;
      codec::Write(
          BytesOf(shared_.entry) + 4 * thread,
          memory_.template Load<uint32_t>(EntryAddress() + 4 * thread));
    });
    const codec::Entry entry = shared_.entry;
    if (!codec::IsSound(entry, length_, launch_.compressed_length))
      return false;
    const bool raw = entry.mode == codec::Mode::kRaw;
    LoadCells(launch_.chunk + entry.offset,
              codec::SectionsOf(entry, length_).end,
              raw ? shared_.plain : shared_.coded);
    return raw || PieceCoder<Block>(block_, shared_, length_).Expand(entry);
  }

  KVF_SHARED static uint8_t* BytesOf(codec::Entry& entry) {
    return reinterpret_cast<uint8_t*>(&entry);
  }

  // It reads to the end of the last cell.
  KVF_SHARED void LoadCells(uint64_t from, uint32_t length, uint8_t* to) {
    block_.Each([&](uint32_t thread) {
      for (uint32_t at = thread * kCellBytes; at < length;
           at += kCoderThreads * kCellBytes)
        StoreCell(to + at, memory_.template Load<Cell>(from + at));
    });
  }

  KVF_SHARED void StoreBytes(const uint8_t* from, uint32_t length,
                             uint64_t to) {
    const uint32_t whole = length / kCellBytes * kCellBytes;
    block_.Each([&](uint32_t thread) {
      for (uint32_t at = thread * kCellBytes; at < whole;
           at += kCoderThreads * kCellBytes)
        memory_.Store(to + at, LoadCell(from + at));
      if (whole + thread < length)
        memory_.Store(to + whole + thread, from[whole + thread]);
    });
  }

  KVF_SHARED static Cell LoadCell(const uint8_t* from) {
    return codec::Read<Cell>(__builtin_assume_aligned(from, kCellBytes));
  }
  KVF_SHARED static void StoreCell(uint8_t* to, Cell cell) {
    codec::Write(__builtin_assume_aligned(to, kCellBytes), cell);
  }

  // Calls `use(stretch, address in scratch, bytes in the piece)`. A thread
  // takes a word of the piece at a time, which splits no element.
  template <typename Use>
  KVF_SHARED void ForEachElement(Use use) {
    block_.Each([&](uint32_t thread) {
      const Stretch* in = StretchAt(begin_);
      for (uint32_t word = thread * kWidestElement; word < length_;
           word += kCoderThreads * kWidestElement) {
        const uint32_t end = codec::Least(word + kWidestElement, length_);
        for (uint32_t at = word; at < end; at += in->sent_size) {
          while (in[1].window_offset <= begin_ + at) ++in;
          // The sizes are 1, 2 and 4, so this divides.
          const uint32_t element =
              (begin_ + at - in->window_offset) >> in->sent_size / 2;
          use(*in,
              launch_.scratch + in->scratch_offset + element * in->stored_size,
              shared_.plain + at);
        }
      }
    });
  }

  KVF_SHARED const Stretch* StretchAt(uint32_t window_offset) const {
    uint32_t low = 0;
    for (uint32_t high = launch_.stretch_count; high - low > 1;) {
      const uint32_t middle = (low + high) / 2;
      (stretches_[middle].window_offset <= window_offset ? low : high) = middle;
    }
    return stretches_ + low;
  }

  KVF_SHARED static uint32_t Converted(uint32_t bits, Encoding from,
                                       Encoding to) {
    bits = codec::WithFormat(
        from.type, [bits](auto format) { return format.Widen(bits); });
    bits = codec::Rescale(bits, from.scale, to.scale);
    return codec::WithFormat(
        to.type, [bits](auto format) { return format.Narrow(bits); });
  }

  // A stretch may begin at any byte of scratch.
  KVF_SHARED uint32_t LoadBits(uint64_t address, uint32_t size) {
    if (size == 2 && address % 2 == 0)
      return memory_.template Load<uint16_t>(address);
    if (size == 4 && address % 4 == 0)
      return memory_.template Load<uint32_t>(address);
    uint32_t bits = 0;
    for (uint32_t i = 0; i < size; ++i)
      bits |= uint32_t{memory_.template Load<uint8_t>(address + i)} << 8 * i;
    return bits;
  }

  KVF_SHARED void StoreBits(uint64_t address, uint32_t size, uint32_t bits) {
    if (size == 2 && address % 2 == 0)
      return memory_.Store(address, static_cast<uint16_t>(bits));
    if (size == 4 && address % 4 == 0) return memory_.Store(address, bits);
    for (uint32_t i = 0; i < size; ++i)
      memory_.Store(address + i, static_cast<uint8_t>(bits >> 8 * i));
  }

  Block& block_;
  Memory& memory_;
  Workspace& shared_;
  const kvf_cuda_transcode& launch_;
  const Stretch* stretches_;
  // Of the piece, in the window.
  uint32_t begin_ = 0;
  uint32_t length_ = 0;
};

}  // namespace kvf::cuda

#endif  // KVFERRY_TRANSFER_STAGING_CUDA_SEAM_TRANSCODE_H_
