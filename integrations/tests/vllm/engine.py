"""vLLM's own scheduler, cache manager, allocator and connector hooks, stepped by hand.

Only the model and the executor are stand-ins. An engine's ranks share its process.
"""

import collections
import copy
import json
import multiprocessing
import pickle
import tempfile
import traceback
import types
from pathlib import Path

import models
import prometheus_client
import safetensors.torch
import torch
from vllm import SamplingParams
from vllm import config as configs
from vllm.distributed import parallel_state
from vllm.distributed.kv_transfer import kv_transfer_state
from vllm.distributed.kv_transfer.kv_connector.factory import KVConnectorFactory
from vllm.distributed.kv_transfer.kv_connector.utils import KVOutputAggregator
from vllm.distributed.kv_transfer.kv_connector.v1 import KVConnectorRole
from vllm.distributed.kv_transfer.kv_connector.v1.metrics import KVConnectorLogging, KVConnectorProm
from vllm.utils.hashing import sha256
from vllm.v1.core import kv_cache_planning as planning
from vllm.v1.core import kv_cache_utils
from vllm.v1.core.sched.async_scheduler import AsyncScheduler
from vllm.v1.core.sched.scheduler import Scheduler
from vllm.v1.kv_cache_layout import KVCacheLayout
from vllm.v1.outputs import ModelRunnerOutput
from vllm.v1.request import Request, RequestStatus
from vllm.v1.structured_output import StructuredOutputManager
from vllm.v1.worker.gpu.kv_connector import ActiveKVConnector
from vllm.v1.worker.utils import allocate_kv_cache

# Long enough for a loaded machine. No test waits this out.
PATIENCE = 60


def model_config(folder, name, weights):
    if weights is not None:
        safetensors.torch.save_file({"w": torch.full([4], weights)}, f"{folder}/model.safetensors")
    shape = {
        "architectures": ["LlamaForCausalLM"],
        "model_type": "llama",
        "hidden_size": 8 * models.HEAD_SIZE,
        "num_attention_heads": 8,
        "num_key_value_heads": models.HEADS,
        "num_hidden_layers": 4,
    }
    (Path(folder) / "config.json").write_text(json.dumps(shape))
    return configs.ModelConfig(
        folder, served_model_name=name, skip_tokenizer_init=True, max_model_len=1024
    )


def transfer_config(role, policy, beside, extra):
    """`beside` is another connector, to run with ours inside MultiConnector."""
    ours = {
        "kv_connector": "KvferryConnector",
        "kv_connector_module_path": "kvferry.integrations.vllm",
        "kv_role": role,
        "kv_connector_extra_config": {"backend": "shm", "peer_timeout": PATIENCE, **extra},
    }
    if beside is not None:
        ours = {
            "kv_connector": "MultiConnector",
            "kv_role": role,
            "kv_connector_extra_config": {"connectors": [ours, beside]},
        }
    return configs.KVTransferConfig(**ours, kv_load_failure_policy=policy)


def ours(connector):
    return getattr(connector, "sub_connectors", [connector])[0]


class Rank:
    def __init__(self, config, layers, cache_config, kernel_block_size):
        self.layers = [
            (layers[name], number)
            for number, group in enumerate(cache_config.kv_cache_groups)
            for name in group.layer_names
        ]
        self.layers.sort(key=lambda entry: list(layers).index(entry[0].name))
        sizes = [group.block_size for group in cache_config.kv_cache_groups]
        tensors = allocate_kv_cache(
            cache_config,
            torch.device("cpu"),
            config.cache_config.get_resolved_kv_cache_layout(),
            [kernel_block_size or size for size in sizes],
        )
        for layer, group in self.layers:
            layer.bind(tensors[layer.name], sizes[group])
        self.connector = KVConnectorFactory.create_connector(
            config, KVConnectorRole.WORKER, cache_config
        )
        kv_transfer_state._KV_CONNECTOR_AGENT = self.connector
        self.hooks = ActiveKVConnector(config, tensors)

    def execute(self, step, work, captured, after_layer):
        for layer, _ in self.layers:
            if isinstance(layer, models.Attention) and step.new_block_ids_to_zero:
                layer.pages[step.new_block_ids_to_zero] = 0
        if not work:
            return copy.copy(self.hooks.no_forward(step))
        self.hooks.pre_forward(step)
        for layer, group in self.layers:
            for hashes, start, blocks in work:
                layer.forward(hashes, start, blocks[group])
            if type(layer) is models.Attention and not captured:
                self.connector.save_kv_layer(layer.name, None, None)
            after_layer(layer)
        output = ModelRunnerOutput(req_ids=[])
        output.kv_connector_output = self.hooks.post_forward(step.finished_req_ids)
        if take_results := self.hooks.transfer_results_taker():
            take_results(output)
        return output


class Engine:
    def __init__(
        self,
        model=models.FULL,
        *,
        role,
        tp=1,
        pp=1,
        pcp=1,
        dcp=1,
        interleave=1,
        block_size=16,
        kernel_block_size=None,
        blocks=256,
        longest=1024,
        layout="LBHNC",
        prefix_caching=True,
        policy="fail",
        name="model",
        overlapped=False,
        captured=False,
        weights=1.0,
        cache_dtype="auto",
        beside=None,
        **extra,
    ):
        self.folder = tempfile.TemporaryDirectory()
        config = configs.VllmConfig(
            model_config=model_config(self.folder.name, name, weights),
            device_config=configs.DeviceConfig("cpu"),
            cache_config=configs.CacheConfig(
                block_size=block_size,
                enable_prefix_caching=prefix_caching,
                num_gpu_blocks_override=blocks,
                cache_dtype=cache_dtype,
            ),
            scheduler_config=configs.SchedulerConfig(
                max_model_len=1024,
                is_encoder_decoder=False,
                max_num_batched_tokens=256,
                max_num_seqs=32,
                async_scheduling=False,
                disable_hybrid_kv_cache_manager=False,
            ),
            kv_transfer_config=transfer_config(role, policy, beside, extra),
        )
        config.cache_config.kv_cache_layout = KVCacheLayout[layout].name
        config.model_config.max_model_len = longest
        # Set afterwards, since vLLM would look for as many devices, or turn it off on a CPU.
        config.scheduler_config.async_scheduling = overlapped
        vars(config.parallel_config).update(
            tensor_parallel_size=tp,
            pipeline_parallel_size=pp,
            prefill_context_parallel_size=pcp,
            decode_context_parallel_size=dcp,
            cp_kv_cache_interleave_size=interleave,
        )

        places = [(stage, rank) for stage in range(pp) for rank in range(pcp * tp)]
        stages = [
            [
                kind(n * 4 // len(model), rank % tp, tp, **how)
                for n, (kind, how) in enumerate(model)
                if n * pp // len(model) == stage
            ]
            for stage, rank in places
        ]
        wants = [{layer.name: layer.cache_config(config) for layer in own} for own in stages]
        cache_configs = planning.get_kv_cache_configs(
            config,
            wants,
            [1 << 30] * len(places),
            planning.get_global_kv_cache_groups(config, wants),
        )
        cache_config = kv_cache_utils.generate_scheduler_kv_cache_config(cache_configs)
        config.cache_config.num_gpu_blocks = cache_config.num_blocks
        sizes = kv_cache_utils.resolve_kv_cache_block_sizes(cache_config, config)
        cache_config.hash_block_size = sizes[1]
        cache_config.cache_hit_alignment_tokens = kv_cache_utils.resolve_cache_hit_alignment_tokens(
            cache_config, config, *sizes
        )

        self.ranks = []
        for number, own in enumerate(stages):
            layers = {layer.name: layer for layer in own}
            # A DCP group is the PCP ranks of one TP rank, or else neighbours.
            dcp_rank = number // tp % pcp if dcp == pcp else number % dcp
            parallel_state._DCP = types.SimpleNamespace(rank_in_group=dcp_rank)
            for layer in own:
                layer.shard = dcp_rank % dcp, dcp, interleave
            its = copy.copy(config)
            its.parallel_config = copy.copy(config.parallel_config)
            its.parallel_config.rank = number
            its.compilation_config = copy.copy(config.compilation_config)
            its.compilation_config.static_forward_context = layers
            self.ranks.append(Rank(its, layers, cache_configs[number], kernel_block_size))

        self.scheduler = (AsyncScheduler if overlapped else Scheduler)(
            config, cache_config, StructuredOutputManager(config), *sizes, collect_stats=True
        )
        self.scheduler.connector.set_xfer_handshake_metadata_pp_aware(
            {
                (stage, number if dcp > 1 else number % tp): address
                for (stage, number), rank in zip(places, self.ranks, strict=True)
                if (address := rank.connector.get_handshake_metadata()) is not None
            }
        )
        self.aggregator = KVOutputAggregator.from_connector(self.scheduler.connector, len(places))
        kv_cache_utils.init_none_hash(sha256)
        self.hasher = kv_cache_utils.get_request_block_hasher(sizes[1], sha256)
        self.config = config
        self.overlapped = overlapped
        self.captured = captured  # As a CUDA graph is, so that no layer calls its hook.
        self.after_layer = lambda layer: None
        self.reports = []
        self.in_flight = collections.deque()
        self.preemptions = 0
        self.tokens = collections.defaultdict(list)
        self.computed = collections.Counter()
        self.ended = {}
        self.sessions = []
        self.invalid_blocks = set()

    def add(self, request_id, prompt, params=None, max_tokens=1, inputs=None, **sampling):
        extra = {"kv_transfer_params": json.loads(json.dumps(params))}
        how = SamplingParams(max_tokens=max_tokens, extra_args=extra, **sampling)
        self.scheduler.add_request(
            Request(request_id, list(prompt), how, None, block_hasher=self.hasher, **inputs or {})
        )

    def abort(self, request_id):
        self.scheduler.finish_requests(request_id, RequestStatus.FINISHED_ABORTED)

    def step(self):
        step = self.scheduler.schedule()
        work, sampled = [], []
        for request_id, count in step.num_scheduled_tokens.items():
            request = self.scheduler.requests[request_id]
            end = request.num_computed_tokens
            # An overlapped scheduler has yet to hear of the last token.
            known = list(request.all_token_ids[:end])
            hashes = models.prefix_hashes(known + models.completion(known, end - len(known)))
            blocks = self.scheduler.kv_cache_manager.get_block_ids(request_id)
            work.append((hashes, end - count, blocks))
            sampled.append([models.sample(hashes)] if end >= request.num_tokens else [])
            self.computed[request_id] += count

        # Metadata reaches real workers pickled.
        step.kv_connector_metadata = pickle.loads(pickle.dumps(step.kv_connector_metadata))
        merged = self.aggregator.aggregate(
            [rank.execute(step, work, self.captured, self.after_layer) for rank in self.ranks]
        )
        self.invalid_blocks |= merged.kv_connector_output.invalid_block_ids
        output = ModelRunnerOutput(
            req_ids=list(step.num_scheduled_tokens),
            sampled_token_ids=sampled,
            kv_connector_output=merged.kv_connector_output,
        )
        self.preemptions += len(step.preempted_req_ids or ())
        self.in_flight.append((step, output))
        while len(self.in_flight) > (self.overlapped and bool(work)):
            self._update(*self.in_flight.popleft())

    def _update(self, step, output):
        for outputs in self.scheduler.update_from_output(step, output).values():
            if outputs.scheduler_stats and outputs.scheduler_stats.kv_connector_stats:
                report = outputs.scheduler_stats.kv_connector_stats
                self.reports.append(report)
                self.sessions += report.get("KvferryConnector", report)["sessions"]
            for one in outputs.outputs:
                self.tokens[one.request_id] += one.new_token_ids
                if one.finish_reason is not None:
                    self.ended[one.request_id] = (str(one.finish_reason), one.kv_transfer_params)

    def read(self, name):
        return getattr(self, name)

    def take_endings(self):
        ended, self.ended = self.ended, {}
        return ended

    def preempt_all(self):
        assert self.scheduler.reset_prefix_cache(reset_running_requests=True)

    def blocks_of(self, request_id):
        return self.scheduler.kv_cache_manager.get_block_ids(request_id)

    def status(self, request_id):
        request = self.scheduler.requests.get(request_id)
        return request and request.status.name

    def ending(self, request_id):
        """The finish reason and `kv_transfer_params`, once there are any."""
        return self.ended.get(request_id)

    def blocks_in_use(self):
        pool = self.scheduler.kv_cache_manager.block_pool
        return pool.num_gpu_blocks - 1 - pool.get_num_free_blocks()

    def idle(self):
        return not self.scheduler.has_requests()

    def outcomes(self):
        return collections.Counter((one["kind"], one["code"]) for one in self.sessions)

    def metrics(self):
        """What vLLM's own exporter and logger make of the sessions so far."""
        exporter = KVConnectorProm(self.config, ["engine"], {0: ["0"]})
        logging, lines = KVConnectorLogging(self.config.kv_transfer_config), []
        for report in self.reports:
            exporter.observe(report)
            logging.observe(report)
        logging.log(lambda text, *values: lines.append(text % values))
        return prometheus_client.generate_latest().decode(), lines

    def bytes_moved(self, kind="bytes"):
        return sum(one[kind] for one in self.sessions)

    def bytes_received(self):
        """So far, by sessions that are live too."""
        return sum(ours(rank.connector)._worker._node.stats().bytes_received for rank in self.ranks)

    def shut_down(self):
        for rank in self.ranks:
            rank.connector.shutdown()

    def holds_anything(self):
        return any(layer.pages.any() for rank in self.ranks for layer, _ in rank.layers)

    def remembered(self):
        """How many requests the connector still has any note of."""
        side = ours(self.scheduler.connector)
        notes = [side._offers, side._loads, *(ours(rank.connector)._worker for rank in self.ranks)]
        return sum(map(len, notes))


def serve(pipe, folder, model, settings):
    try:
        tempfile.tempdir = folder
        engine = Engine(model, **settings)
    except Exception:
        pipe.send((None, traceback.format_exc()))
        return
    pipe.send((None, None))
    while True:
        method, arguments, keywords = pipe.recv()
        try:
            pipe.send((getattr(engine, method)(*arguments, **keywords), None))
        except Exception:
            pipe.send((None, traceback.format_exc()))


class EngineError(Exception):
    """Carries the traceback from an engine's process."""


class EngineProcess:
    """An `Engine` in a process of its own, with the same methods."""

    def __init__(self, model=models.FULL, **settings):
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload([__name__])
        self._folder = tempfile.TemporaryDirectory()
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(
            target=serve, args=(theirs, self._folder.name, model, settings), daemon=True
        )
        self._process.start()
        theirs.close()
        self._reply()

    def __getattr__(self, method):
        def call(*arguments, **keywords):
            self._pipe.send((method, arguments, keywords))
            return self._reply()

        return call

    def _reply(self):
        assert self._pipe.poll(5 * PATIENCE), "the engine does not answer"
        result, failure = self._pipe.recv()
        if failure is not None:
            raise EngineError(failure)
        return result

    def kill(self):
        self._process.kill()
        self._process.join()
        self._folder.cleanup()
