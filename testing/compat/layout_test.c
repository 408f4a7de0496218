/* What released programs have compiled in. Lines are added, never changed. */
#include <stdio.h>

#include "kvferry.h"

#define EXPECT(condition) expect(condition, #condition)
#define FIXED(type, bytes) EXPECT(sizeof(type) == (bytes))
/* It leads with its size, so members may be added from `bytes` on. */
#define GROWS(type, bytes) EXPECT(sizeof(type) >= (bytes))
#define MEMBER(type, member, offset, bytes)    \
  EXPECT(offsetof(type, member) == (offset) && \
         sizeof(((type*)0)->member) == (bytes))
#define CONSTANT(name, value) EXPECT((name) == (value))

static int failures;

static void expect(int condition, const char* what) {
  if (condition) return;
  fprintf(stderr, "untrue: %s\n", what);
  ++failures;
}

int main(void) {
  FIXED(kvf_agent, 8);
  MEMBER(kvf_agent, id, 0, 8);

  FIXED(kvf_region, 8);
  MEMBER(kvf_region, id, 0, 8);

  FIXED(kvf_peer, 8);
  MEMBER(kvf_peer, id, 0, 8);

  FIXED(kvf_grant, 8);
  MEMBER(kvf_grant, id, 0, 8);

  FIXED(kvf_transceiver, 8);
  MEMBER(kvf_transceiver, id, 0, 8);

  FIXED(kvf_queue, 8);
  MEMBER(kvf_queue, id, 0, 8);

  FIXED(kvf_op, 8);
  MEMBER(kvf_op, id, 0, 8);

  FIXED(kvf_bytes, 16);
  MEMBER(kvf_bytes, data, 0, 8);
  MEMBER(kvf_bytes, length, 8, 8);

  FIXED(kvf_option, 16);
  MEMBER(kvf_option, name, 0, 8);
  MEMBER(kvf_option, value, 8, 8);

  FIXED(kvf_memory, 8);
  MEMBER(kvf_memory, kind, 0, 4);
  MEMBER(kvf_memory, device, 4, 4);

  FIXED(kvf_ready, 16);
  MEMBER(kvf_ready, kind, 0, 4);
  MEMBER(kvf_ready, handle, 8, 8);

  GROWS(kvf_backend, 80);
  MEMBER(kvf_backend, size, 0, 8);
  MEMBER(kvf_backend, name, 8, 8);
  MEMBER(kvf_backend, summary, 16, 8);
  MEMBER(kvf_backend, reaches_other_hosts, 24, 4);
  MEMBER(kvf_backend, can_use_rdma, 28, 4);
  MEMBER(kvf_backend, loaded, 32, 4);
  MEMBER(kvf_backend, code, 36, 4);
  MEMBER(kvf_backend, message, 40, 8);
  MEMBER(kvf_backend, plugin_path, 48, 8);
  MEMBER(kvf_backend, library, 56, 8);
  MEMBER(kvf_backend, library_version, 64, 8);
  MEMBER(kvf_backend, library_path, 72, 8);

  GROWS(kvf_result, 112);
  MEMBER(kvf_result, size, 0, 8);
  MEMBER(kvf_result, done, 8, 4);
  MEMBER(kvf_result, code, 12, 4);
  MEMBER(kvf_result, message, 16, 8);
  MEMBER(kvf_result, bytes, 24, 8);
  MEMBER(kvf_result, aux, 32, 16);
  MEMBER(kvf_result, transport, 48, 8);
  MEMBER(kvf_result, total_seconds, 56, 8);
  MEMBER(kvf_result, peer_wait_seconds, 64, 8);
  MEMBER(kvf_result, admission_seconds, 72, 8);
  MEMBER(kvf_result, planning_seconds, 80, 8);
  MEMBER(kvf_result, gather_seconds, 88, 8);
  MEMBER(kvf_result, wire_seconds, 96, 8);
  MEMBER(kvf_result, scatter_seconds, 104, 8);
  MEMBER(kvf_result, retryable, 112, 4);
  MEMBER(kvf_result, encrypted, 116, 4);
  MEMBER(kvf_result, wire_bytes, 120, 8);

  GROWS(kvf_stats, 176);
  MEMBER(kvf_stats, size, 0, 8);
  MEMBER(kvf_stats, bytes_sent, 8, 8);
  MEMBER(kvf_stats, bytes_received, 16, 8);
  MEMBER(kvf_stats, messages_sent, 24, 8);
  MEMBER(kvf_stats, message_bytes_sent, 32, 8);
  MEMBER(kvf_stats, messages_refused, 40, 8);
  MEMBER(kvf_stats, links_retired, 48, 8);
  MEMBER(kvf_stats, buffers_quarantined, 56, 8);
  MEMBER(kvf_stats, staging_capacity_bytes, 64, 8);
  MEMBER(kvf_stats, staging_allocated_bytes, 72, 8);
  MEMBER(kvf_stats, staging_in_use_bytes, 80, 8);
  MEMBER(kvf_stats, quarantine_bytes, 88, 8);
  MEMBER(kvf_stats, peers, 96, 8);
  MEMBER(kvf_stats, live_writes, 104, 8);
  MEMBER(kvf_stats, live_sessions, 112, 8);
  MEMBER(kvf_stats, orphaned_requests, 120, 8);
  MEMBER(kvf_stats, tombstones, 128, 8);
  MEMBER(kvf_stats, rails_up, 136, 8);
  MEMBER(kvf_stats, rails_down, 144, 8);
  MEMBER(kvf_stats, writes_resumed, 152, 8);
  MEMBER(kvf_stats, rdma_fallbacks, 160, 8);
  MEMBER(kvf_stats, numa_bindings_denied, 168, 8);
  MEMBER(kvf_stats, strangers_dropped, 176, 8);
  MEMBER(kvf_stats, unencrypted_peers, 184, 8);
  MEMBER(kvf_stats, secret_changes, 192, 8);
  MEMBER(kvf_stats, strangers, 200, 8);
  MEMBER(kvf_stats, draining, 208, 8);
  MEMBER(kvf_stats, wire_bytes_sent, 216, 8);
  MEMBER(kvf_stats, wire_bytes_received, 224, 8);

  FIXED(kvf_span, 24);
  MEMBER(kvf_span, region, 0, 8);
  MEMBER(kvf_span, offset, 8, 8);
  MEMBER(kvf_span, length, 16, 8);

  FIXED(kvf_dim, 16);
  MEMBER(kvf_dim, count, 0, 8);
  MEMBER(kvf_dim, stride, 8, 8);

  FIXED(kvf_strided, 144);
  MEMBER(kvf_strided, region, 0, 8);
  MEMBER(kvf_strided, base, 8, 8);
  MEMBER(kvf_strided, offsets, 16, 8);
  MEMBER(kvf_strided, offset_count, 24, 8);
  MEMBER(kvf_strided, run, 32, 8);
  MEMBER(kvf_strided, dim_count, 40, 8);
  MEMBER(kvf_strided, dims, 48, 96);

  FIXED(kvf_list, 32);
  MEMBER(kvf_list, spans, 0, 8);
  MEMBER(kvf_list, span_count, 8, 8);
  MEMBER(kvf_list, strided, 16, 8);
  MEMBER(kvf_list, strided_count, 24, 8);

  FIXED(kvf_token, 16);
  MEMBER(kvf_token, bytes, 0, 16);

  GROWS(kvf_write_args, 160);
  MEMBER(kvf_write_args, size, 0, 8);
  MEMBER(kvf_write_args, token, 8, 16);
  MEMBER(kvf_write_args, source, 24, 32);
  MEMBER(kvf_write_args, destination, 56, 32);
  MEMBER(kvf_write_args, label, 88, 16);
  MEMBER(kvf_write_args, notice, 104, 16);
  MEMBER(kvf_write_args, ready, 120, 16);
  MEMBER(kvf_write_args, timeout, 136, 8);
  MEMBER(kvf_write_args, priority, 144, 4);
  MEMBER(kvf_write_args, bytes_per_second, 152, 8);
  MEMBER(kvf_write_args, prepared_source, 160, 24);
  MEMBER(kvf_write_args, prepared_destination, 184, 24);
  MEMBER(kvf_write_args, scope, 208, 8);

  FIXED(kvf_scope, 8);
  MEMBER(kvf_scope, id, 0, 8);

  FIXED(kvf_region_extent, 24);
  MEMBER(kvf_region_extent, region, 0, 8);
  MEMBER(kvf_region_extent, address, 8, 8);
  MEMBER(kvf_region_extent, length, 16, 8);

  FIXED(kvf_prepared, 8);
  MEMBER(kvf_prepared, id, 0, 8);

  FIXED(kvf_selection, 24);
  MEMBER(kvf_selection, list, 0, 8);
  MEMBER(kvf_selection, indices, 8, 8);
  MEMBER(kvf_selection, count, 16, 8);

  GROWS(kvf_tensor, 56);
  MEMBER(kvf_tensor, size, 0, 8);
  MEMBER(kvf_tensor, data, 8, 8);
  MEMBER(kvf_tensor, layer, 16, 4);
  MEMBER(kvf_tensor, axes, 24, 8);
  MEMBER(kvf_tensor, axis_count, 32, 8);
  MEMBER(kvf_tensor, extents, 40, 8);
  MEMBER(kvf_tensor, strides, 48, 8);

  GROWS(kvf_group, 64);
  MEMBER(kvf_group, size, 0, 8);
  MEMBER(kvf_group, name, 8, 8);
  MEMBER(kvf_group, element_type, 16, 8);
  MEMBER(kvf_group, element_size, 24, 4);
  MEMBER(kvf_group, tensors, 32, 8);
  MEMBER(kvf_group, tensor_count, 40, 8);
  MEMBER(kvf_group, total_heads, 48, 4);
  MEMBER(kvf_group, has_first_head, 52, 4);
  MEMBER(kvf_group, first_head, 56, 4);
  MEMBER(kvf_group, scales, 64, 8);
  MEMBER(kvf_group, scale_count, 72, 8);
  MEMBER(kvf_group, flags, 80, 8);

  GROWS(kvf_cache, 64);
  MEMBER(kvf_cache, size, 0, 8);
  MEMBER(kvf_cache, groups, 8, 8);
  MEMBER(kvf_cache, group_count, 16, 8);
  MEMBER(kvf_cache, memory, 24, 8);
  MEMBER(kvf_cache, tp_rank, 32, 4);
  MEMBER(kvf_cache, tp_size, 36, 4);
  MEMBER(kvf_cache, pp_rank, 40, 4);
  MEMBER(kvf_cache, pp_size, 44, 4);
  MEMBER(kvf_cache, total_layers, 48, 4);
  MEMBER(kvf_cache, fingerprint, 56, 8);
  MEMBER(kvf_cache, convert, 64, 4);
  MEMBER(kvf_cache, weights_digest, 72, 8);
  MEMBER(kvf_cache, cp_rank, 80, 4);
  MEMBER(kvf_cache, cp_size, 84, 4);
  MEMBER(kvf_cache, cp_interleave, 88, 8);

  GROWS(kvf_blocks, 40);
  MEMBER(kvf_blocks, size, 0, 8);
  MEMBER(kvf_blocks, ids, 8, 8);
  MEMBER(kvf_blocks, count, 16, 8);
  MEMBER(kvf_blocks, first_token, 24, 8);
  MEMBER(kvf_blocks, first_block, 32, 8);

  GROWS(kvf_send_args, 104);
  MEMBER(kvf_send_args, size, 0, 8);
  MEMBER(kvf_send_args, id, 8, 8);
  MEMBER(kvf_send_args, blocks, 16, 8);
  MEMBER(kvf_send_args, group_count, 24, 8);
  MEMBER(kvf_send_args, tokens, 32, 8);
  MEMBER(kvf_send_args, sliced, 40, 4);
  MEMBER(kvf_send_args, aux, 48, 16);
  MEMBER(kvf_send_args, ready, 64, 16);
  MEMBER(kvf_send_args, timeout, 80, 8);
  MEMBER(kvf_send_args, priority, 88, 4);
  MEMBER(kvf_send_args, bytes_per_second, 96, 8);
  MEMBER(kvf_send_args, receivers, 104, 8);

  GROWS(kvf_delivery, 56);
  MEMBER(kvf_delivery, size, 0, 8);
  MEMBER(kvf_delivery, instance, 8, 8);
  MEMBER(kvf_delivery, peer, 16, 8);
  MEMBER(kvf_delivery, ranks, 24, 4);
  MEMBER(kvf_delivery, code, 28, 4);
  MEMBER(kvf_delivery, message, 32, 8);
  MEMBER(kvf_delivery, retryable, 40, 4);
  MEMBER(kvf_delivery, bytes, 48, 8);

  GROWS(kvf_offer_args, 96);
  MEMBER(kvf_offer_args, size, 0, 8);
  MEMBER(kvf_offer_args, key, 8, 8);
  MEMBER(kvf_offer_args, blocks, 16, 8);
  MEMBER(kvf_offer_args, group_count, 24, 8);
  MEMBER(kvf_offer_args, tokens, 32, 8);
  MEMBER(kvf_offer_args, aux, 40, 16);
  MEMBER(kvf_offer_args, ready, 56, 16);
  MEMBER(kvf_offer_args, lease, 72, 8);
  MEMBER(kvf_offer_args, priority, 80, 4);
  MEMBER(kvf_offer_args, bytes_per_second, 88, 8);

  GROWS(kvf_read_args, 192);
  MEMBER(kvf_read_args, size, 0, 8);
  MEMBER(kvf_read_args, token, 8, 16);
  MEMBER(kvf_read_args, source, 24, 32);
  MEMBER(kvf_read_args, destination, 56, 32);
  MEMBER(kvf_read_args, label, 88, 16);
  MEMBER(kvf_read_args, ready, 104, 16);
  MEMBER(kvf_read_args, timeout, 120, 8);
  MEMBER(kvf_read_args, priority, 128, 4);
  MEMBER(kvf_read_args, bytes_per_second, 136, 8);
  MEMBER(kvf_read_args, prepared_source, 144, 24);
  MEMBER(kvf_read_args, prepared_destination, 168, 24);

  GROWS(kvf_slice, 72);
  MEMBER(kvf_slice, size, 0, 8);
  MEMBER(kvf_slice, layer_begin, 8, 4);
  MEMBER(kvf_slice, layer_end, 12, 4);
  MEMBER(kvf_slice, token_begin, 16, 8);
  MEMBER(kvf_slice, token_end, 24, 8);
  MEMBER(kvf_slice, ready, 32, 16);
  MEMBER(kvf_slice, last, 48, 4);
  MEMBER(kvf_slice, aux, 56, 16);
  MEMBER(kvf_slice, blocks, 72, 8);
  MEMBER(kvf_slice, group_count, 80, 8);

  GROWS(kvf_receive_args, 80);
  MEMBER(kvf_receive_args, size, 0, 8);
  MEMBER(kvf_receive_args, id, 8, 8);
  MEMBER(kvf_receive_args, peers, 16, 8);
  MEMBER(kvf_receive_args, peer_count, 24, 8);
  MEMBER(kvf_receive_args, blocks, 32, 8);
  MEMBER(kvf_receive_args, group_count, 40, 8);
  MEMBER(kvf_receive_args, tokens, 48, 8);
  MEMBER(kvf_receive_args, ready, 56, 16);
  MEMBER(kvf_receive_args, timeout, 72, 8);
  MEMBER(kvf_receive_args, incarnations, 80, 8);

  CONSTANT(KVF_OK, 0);
  CONSTANT(KVF_CANCELLED, 1);
  CONSTANT(KVF_INTERNAL, 2);
  CONSTANT(KVF_INVALID_ARGUMENT, 3);
  CONSTANT(KVF_DEADLINE_EXCEEDED, 4);
  CONSTANT(KVF_INVALID_HANDLE, 5);
  CONSTANT(KVF_ID_REUSED, 6);
  CONSTANT(KVF_NOT_GRANTED, 7);
  CONSTANT(KVF_RESOURCE_EXHAUSTED, 8);
  CONSTANT(KVF_MISMATCH, 9);
  CONSTANT(KVF_INCOMPLETE, 10);
  CONSTANT(KVF_OUT_OF_RANGE, 11);
  CONSTANT(KVF_UNSUPPORTED, 12);
  CONSTANT(KVF_DEVICE_ERROR, 13);
  CONSTANT(KVF_PEER_LOST, 14);
  CONSTANT(KVF_CORRUPTED, 15);
  CONSTANT(KVF_UNAUTHENTICATED, 16);
  CONSTANT(KVF_WRONG_VERSION, 17);
  CONSTANT(KVF_DRAINING, 18);
  CONSTANT(KVF_MEMORY_HOST, 0);
  CONSTANT(KVF_MEMORY_CUDA, 1);
  CONSTANT(KVF_READY_NOW, 0);
  CONSTANT(KVF_READY_CUDA_EVENT, 1);
  CONSTANT(KVF_READY_CUDA_STREAM, 2);
  CONSTANT(KVF_PRIORITY_NORMAL, 0);
  CONSTANT(KVF_PRIORITY_LOW, -1);
  CONSTANT(KVF_ACCESS_WRITE, 1);
  CONSTANT(KVF_ACCESS_READ, 2);
  CONSTANT(KVF_GROUP_CP_REPLICATED, 1);
  CONSTANT(KVF_CP_CONTIGUOUS, UINT64_MAX);
  CONSTANT(KVF_LOG_DEBUG, 0);
  CONSTANT(KVF_LOG_INFO, 1);
  CONSTANT(KVF_LOG_WARNING, 2);
  CONSTANT(KVF_LOG_ERROR, 3);
  CONSTANT(KVF_BACKENDS_NO_LOAD, 1);
  CONSTANT(KVF_MAX_DIMS, 6);
  CONSTANT(KVF_VOTE_PENDING, -1);
  return failures != 0;
}
