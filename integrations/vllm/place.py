"""Works out which heads and tokens a worker holds, from its number among vLLM's workers.

Workers are numbered by pipeline stage, then by prefill-context-parallel (PCP) rank, and then
by tensor-parallel rank. PCP splits only the computation, so its ranks hold replicas. Decode
context parallelism (DCP) adds no workers: it shares a request's tokens out among those that
would otherwise hold the same heads, which are the PCP ranks and then neighbours in TP.
"""

from __future__ import annotations

import dataclasses
from typing import Any

from vllm.config import ParallelConfig, VllmConfig
from vllm.distributed import get_dcp_group


def listed_ranks(parallel: ParallelConfig) -> int:
    """How many workers the scheduler hears from. vLLM tells it of only one PCP replica."""
    shards = parallel.decode_context_parallel_size > 1
    pcp_size = parallel.prefill_context_parallel_size if shards else 1
    count: int = parallel.pipeline_parallel_size * pcp_size * parallel.tensor_parallel_size
    return count


@dataclasses.dataclass(frozen=True)
class Place:
    number: int  # Among the workers of every data-parallel engine.
    pp_rank: int
    pp_size: int
    tp_rank: int
    tp_size: int
    cp_rank: int = 0
    cp_size: int = 1
    interleave: int | None = None  # Only under DCP.
    tp_ranks_to_a_head: int = 1  # That DCP shares the tokens out among.
    listed_as: int | None = None  # The scheduler's number for it within its stage, if it has one.
    is_spare: bool = False  # A replica that takes no part in any session.

    @classmethod
    def of(cls, config: VllmConfig) -> Place:
        parallel = config.parallel_config
        tp_size, pp_size = parallel.tensor_parallel_size, parallel.pipeline_parallel_size
        pcp_size = parallel.prefill_context_parallel_size
        dcp_size = parallel.decode_context_parallel_size
        workers = pp_size * pcp_size * tp_size
        pp_rank, in_stage = divmod(parallel.rank % workers, pcp_size * tp_size)
        pcp_rank, tp_rank = divmod(in_stage, tp_size)
        number = parallel.data_parallel_index * workers + parallel.rank % workers
        place = cls(number, pp_rank, pp_size, tp_rank, tp_size, listed_as=in_stage)
        if dcp_size > 1:
            return dataclasses.replace(
                place,
                # Releases differ in how they order a group that spans both PCP and TP.
                cp_rank=get_dcp_group().rank_in_group,
                cp_size=dcp_size,
                interleave=parallel.cp_kv_cache_interleave_size,
                tp_ranks_to_a_head=dcp_size // pcp_size,
            )
        if pcp_rank > 0:
            place = dataclasses.replace(place, listed_as=None)
        if config.kv_transfer_config.is_kv_producer:
            return dataclasses.replace(place, is_spare=pcp_rank > 0)
        return dataclasses.replace(place, cp_rank=pcp_rank, cp_size=pcp_size)

    def head_position(self, sharded: bool) -> tuple[int, int]:
        """This worker's rank among those that split a cache's heads, and their count."""
        step = self.tp_ranks_to_a_head if sharded else 1
        return self.tp_rank // step, self.tp_size // step

    def for_kv_cache(self) -> dict[str, Any]:
        tp_rank, tp_size = self.head_position(sharded=True)
        return {
            "tp_rank": tp_rank,
            "tp_size": tp_size,
            "pp_rank": self.pp_rank,
            "pp_size": self.pp_size,
            "cp_rank": self.cp_rank,
            "cp_size": self.cp_size,
            "cp_interleave": self.interleave or 1,
        }
