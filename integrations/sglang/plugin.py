"""The entry point, which every SGLang process runs, whichever backend it uses."""

from __future__ import annotations

import contextvars
import enum
from collections.abc import Callable
from typing import Any

NAME = "kvferry"
_MODULES = "sglang.srt.disaggregation"
# Only SGLang's own control messages would carry it, and this backend sends none.
_TRANSPORT_ID = 0xF0

# While a scheduler's queue makes its manager. SGLang gives that only raw pointers.
queue_under_construction: contextvars.ContextVar[Any] = contextvars.ContextVar("queue")


def register() -> None:
    from sglang.srt.arg_groups.choices import add_disagg_transfer_backend_choices
    from sglang.srt.arg_groups.resolution_hooks import register_resolution_hook
    from sglang.srt.disaggregation.common.header import TransportId
    from sglang.srt.disaggregation.utils import TransferBackend
    from sglang.srt.plugins.hook_registry import HookRegistry, HookType

    add_disagg_transfer_backend_choices([NAME])
    register_resolution_hook("handle_pd_disaggregation")(admit_decode_context_parallelism)
    prefill, decode = "prefill.PrefillBootstrapQueue", "decode.DecodePreallocQueue"
    for target, hook, how in (
        ("utils.TransferBackend", _extended(TransferBackend, NAME), HookType.REPLACE),
        ("common.header.TransportId", _extended(TransportId, _TRANSPORT_ID), HookType.REPLACE),
        ("utils.get_kv_class", _get_kv_class, HookType.AROUND),
        (f"{prefill}._init_kv_manager", _show_queue, HookType.AROUND),
        (f"{decode}._init_kv_manager", _show_queue, HookType.AROUND),
        (f"{prefill}.create_sender", _start_sender, HookType.AFTER),
        (f"{decode}._create_receiver_and_enqueue", _introduce_receiver, HookType.AFTER),
    ):
        HookRegistry.register(f"{_MODULES}.{target}", hook, how)


def admit_decode_context_parallelism(server_args: Any, check: Callable[[Any], None]) -> None:
    """SGLang's check knows by name the backends that can serve it, so it is shown none."""
    from sglang.srt.arg_groups.model_override_base import resolving_view
    from sglang.srt.arg_groups.overrides import declare_resolution

    given = resolving_view(server_args)
    dcp_size, role = (
        given.dcp_size,
        (given.disaggregation_transfer_backend, given.disaggregation_mode),
    )
    if dcp_size <= 1 or role != (NAME, "decode"):
        return check(server_args)
    declare_resolution(server_args, NAME, dcp_size=1)
    try:
        check(server_args)
    finally:
        declare_resolution(server_args, NAME, dcp_size=dcp_size)


def _extended(closed: Any, value: object) -> Any:
    members = {member.name: member.value for member in closed} | {NAME.upper(): value}
    return closed.__base__(closed.__name__, members, module=closed.__module__)


def _get_kv_class(
    original: Callable[..., Any], transfer_backend: enum.Enum, class_type: enum.Enum
) -> Any:
    if transfer_backend.value != NAME or class_type.name == "KVARGS":
        return original(transfer_backend, class_type)
    from sglang.srt.disaggregation.common.conn import CommonKVBootstrapServer

    from .manager import KvferryManager
    from .receiver import KvferryReceiver
    from .sender import KvferrySender

    return {
        "MANAGER": KvferryManager,
        "SENDER": KvferrySender,
        "RECEIVER": KvferryReceiver,
        "BOOTSTRAP_SERVER": CommonKVBootstrapServer,
    }[class_type.name]


def _show_queue(original: Callable[[Any], Any], queue: Any) -> Any:
    token = queue_under_construction.set(queue)
    try:
        return original(queue)
    finally:
        queue_under_construction.reset(token)


# A backend is told a request's pages, but not how many tokens they hold.


def _start_sender(_result: None, _queue: Any, req: Any, *_: Any, **__: Any) -> None:
    if hasattr(req.disagg_kv_sender, "begin_kvferry_request"):
        req.disagg_kv_sender.begin_kvferry_request(req)


def _introduce_receiver(decode_req: Any, *_: Any, **__: Any) -> None:
    if hasattr(decode_req.kv_receiver, "begin_kvferry_request"):
        decode_req.kv_receiver.begin_kvferry_request(decode_req.req, decode_req.is_rebootstrap)
