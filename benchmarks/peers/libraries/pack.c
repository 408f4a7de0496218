/* The gather and the scatter of with_nixl_pack.py. */
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

enum { kLine = 64, kLookAhead = 4096, kMostPrefetched = 512 };

/* Moves bytes [start, start + length) of spans of one length, to `packed` or
 * from it. */
void copy_spans(char* packed, char* pool, const uint64_t* offsets,
                uint64_t span, uint64_t start, uint64_t length, bool gathers) {
  const uint64_t last = (start + length - 1) / span;
  const uint64_t ahead = 1 + kLookAhead / span;
  uint64_t skip = start % span;
  for (uint64_t i = start / span; i <= last; ++i, skip = 0) {
    for (uint64_t line = 0;
         i + ahead <= last && line < span && line < kMostPrefetched;
         line += kLine)
      __builtin_prefetch(pool + offsets[i + ahead] + line);
    char* scattered = pool + offsets[i] + skip;
    const uint64_t part = span - skip < length ? span - skip : length;
    memcpy(gathers ? packed : scattered, gathers ? scattered : packed, part);
    packed += part;
    length -= part;
  }
}
