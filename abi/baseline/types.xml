<abi-corpus version='2.1' architecture='elf-amd-x86_64'>
  <elf-variable-symbols>
    <elf-symbol name='kvf_agent_close_type' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='kvf_agent_drain_type' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='kvf_agent_expect_type' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='kvf_agent_info_type' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='kvf_agent_metrics_type' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='kvf_agent_open_type' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='kvf_agent_prepare_type' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='kvf_agent_stats_type' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='kvf_backends_type' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='kvf_code_name_type' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='kvf_consensus_type' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='kvf_error_code_type' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='kvf_error_free_type' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='kvf_error_message_type' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='kvf_grant_bind_type' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='kvf_grant_close_type' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='kvf_grant_expect_type' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='kvf_grant_open_for_type' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='kvf_grant_open_type' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='kvf_log_configure_type' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='kvf_offer_type' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='kvf_offer_withdraw_type' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='kvf_op_cancel_type' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='kvf_op_extend_type' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='kvf_op_release_type' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='kvf_op_wait_type' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='kvf_peer_add_type' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='kvf_peer_notify_type' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='kvf_peer_prepare_type' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='kvf_peer_release_type' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='kvf_prepared_release_type' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='kvf_pull_type' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='kvf_queue_close_type' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='kvf_queue_fd_type' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='kvf_queue_open_type' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='kvf_queue_poll_type' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='kvf_queue_watch_layer_type' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='kvf_queue_watch_type' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='kvf_read_type' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='kvf_receive_type' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='kvf_receive_wait_layer_type' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='kvf_region_register_type' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='kvf_region_release_type' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='kvf_scope_fence_type' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='kvf_scope_open_type' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='kvf_send_deliveries_type' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='kvf_send_slice_type' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='kvf_send_type' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='kvf_spans_from_address_table_type' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='kvf_spans_from_addresses_type' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='kvf_text_free_type' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='kvf_transceiver_address_type' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='kvf_transceiver_cancel_remote_send_type' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='kvf_transceiver_cancel_type' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='kvf_transceiver_close_type' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='kvf_transceiver_drain_type' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='kvf_transceiver_extend_remote_send_type' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='kvf_transceiver_incarnation_type' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='kvf_transceiver_metrics_type' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='kvf_transceiver_open_type' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='kvf_transceiver_probe_type' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='kvf_transceiver_stats_type' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='kvf_version_type' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='kvf_write_type' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
  </elf-variable-symbols>
  <abi-instr address-size='64' path='&lt;stdin&gt;' language='LANG_C11'>
    <type-decl name='char' size-in-bits='8' id='a84c031d'/>
    <type-decl name='double' size-in-bits='64' id='a0eb0f08'/>
    <type-decl name='float' size-in-bits='32' id='a6c45d85'/>
    <type-decl name='int' size-in-bits='32' id='95e97e5e'/>
    <array-type-def dimensions='1' type-id='20df6a10' size-in-bits='768' id='465fcfc5'>
      <subrange length='6' type-id='f0981eeb' id='52fa524b'/>
    </array-type-def>
    <type-decl name='long int' size-in-bits='64' id='95e97e5f'/>
    <class-decl name='kvf_agent' size-in-bits='64' is-struct='yes' visibility='default' id='49840a20'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='id' type-id='9c313c2d' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='kvf_backend' size-in-bits='640' is-struct='yes' visibility='default' id='a3756211'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='name' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='summary' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='reaches_other_hosts' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='224'>
        <var-decl name='can_use_rdma' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='loaded' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='288'>
        <var-decl name='code' type-id='0552fa7b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='message' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='plugin_path' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='library' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='512'>
        <var-decl name='library_version' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='576'>
        <var-decl name='library_path' type-id='80f4b756' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='kvf_blocks' size-in-bits='320' is-struct='yes' visibility='default' id='04eafe6d'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='ids' type-id='505bed1a' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='count' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='first_token' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='first_block' type-id='9c313c2d' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='kvf_bytes' size-in-bits='128' is-struct='yes' visibility='default' id='0390df26'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='data' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='length' type-id='b59d7dce' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='kvf_cache' size-in-bits='768' is-struct='yes' visibility='default' id='894f79c7'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='groups' type-id='37d765d9' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='group_count' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='memory' type-id='690c0901' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='tp_rank' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='288'>
        <var-decl name='tp_size' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='pp_rank' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='352'>
        <var-decl name='pp_size' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='total_layers' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='fingerprint' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='512'>
        <var-decl name='convert' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='576'>
        <var-decl name='weights_digest' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='640'>
        <var-decl name='cp_rank' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='672'>
        <var-decl name='cp_size' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='704'>
        <var-decl name='cp_interleave' type-id='9c313c2d' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='kvf_delivery' size-in-bits='448' is-struct='yes' visibility='default' id='ccd7517b'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='instance' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='peer' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='ranks' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='224'>
        <var-decl name='code' type-id='0552fa7b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='message' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='retryable' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='bytes' type-id='9c313c2d' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='kvf_dim' size-in-bits='128' is-struct='yes' visibility='default' id='91b5777b'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='count' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='stride' type-id='9c313c2d' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='kvf_grant' size-in-bits='64' is-struct='yes' visibility='default' id='ef5b5a7b'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='id' type-id='9c313c2d' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='kvf_group' size-in-bits='704' is-struct='yes' visibility='default' id='679b100a'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='name' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='element_type' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='element_size' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='tensors' type-id='4d85b57f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='tensor_count' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='total_heads' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='416'>
        <var-decl name='has_first_head' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='first_head' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='512'>
        <var-decl name='scales' type-id='bc47ccdc' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='576'>
        <var-decl name='scale_count' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='640'>
        <var-decl name='flags' type-id='9c313c2d' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='kvf_list' size-in-bits='256' is-struct='yes' visibility='default' id='19ef163b'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='spans' type-id='e991aeec' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='span_count' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='strided' type-id='ff29ec85' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='strided_count' type-id='b59d7dce' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='kvf_memory' size-in-bits='64' is-struct='yes' visibility='default' id='a1d2c88c'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='kind' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='32'>
        <var-decl name='device' type-id='3ff5601b' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='kvf_offer_args' size-in-bits='768' is-struct='yes' visibility='default' id='a53177a5'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='key' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='blocks' type-id='370ea73e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='group_count' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='tokens' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='aux' type-id='7b5c78cd' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='ready' type-id='2b5652a5' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='576'>
        <var-decl name='lease' type-id='a0eb0f08' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='640'>
        <var-decl name='priority' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='704'>
        <var-decl name='bytes_per_second' type-id='9c313c2d' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='kvf_op' size-in-bits='64' is-struct='yes' visibility='default' id='999ca7ac'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='id' type-id='9c313c2d' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='kvf_option' size-in-bits='128' is-struct='yes' visibility='default' id='f46f144e'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='name' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='value' type-id='80f4b756' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='kvf_peer' size-in-bits='64' is-struct='yes' visibility='default' id='1a8707c3'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='id' type-id='9c313c2d' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='kvf_prepared' size-in-bits='64' is-struct='yes' visibility='default' id='047e5476'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='id' type-id='9c313c2d' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='kvf_queue' size-in-bits='64' is-struct='yes' visibility='default' id='6a037a52'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='id' type-id='9c313c2d' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='kvf_read_args' size-in-bits='1536' is-struct='yes' visibility='default' id='343f86e5'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='token' type-id='ad429533' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='source' type-id='2a0681f2' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='destination' type-id='2a0681f2' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='704'>
        <var-decl name='label' type-id='7b5c78cd' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='832'>
        <var-decl name='ready' type-id='2b5652a5' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='960'>
        <var-decl name='timeout' type-id='a0eb0f08' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1024'>
        <var-decl name='priority' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1088'>
        <var-decl name='bytes_per_second' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1152'>
        <var-decl name='prepared_source' type-id='fa99f280' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1344'>
        <var-decl name='prepared_destination' type-id='fa99f280' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='kvf_ready' size-in-bits='128' is-struct='yes' visibility='default' id='7a73c75a'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='kind' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='handle' type-id='eaa32e2f' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='kvf_receive_args' size-in-bits='704' is-struct='yes' visibility='default' id='158f3fa4'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='id' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='peers' type-id='13956559' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='peer_count' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='blocks' type-id='370ea73e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='group_count' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='tokens' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='ready' type-id='2b5652a5' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='576'>
        <var-decl name='timeout' type-id='a0eb0f08' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='640'>
        <var-decl name='incarnations' type-id='713a56f5' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='kvf_region' size-in-bits='64' is-struct='yes' visibility='default' id='ac7b419b'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='id' type-id='9c313c2d' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='kvf_region_extent' size-in-bits='192' is-struct='yes' visibility='default' id='d3c00ae4'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='region' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='address' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='length' type-id='9c313c2d' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='kvf_result' size-in-bits='1024' is-struct='yes' visibility='default' id='47cc049a'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='done' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='96'>
        <var-decl name='code' type-id='0552fa7b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='message' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='bytes' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='aux' type-id='7b5c78cd' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='transport' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='total_seconds' type-id='a0eb0f08' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='512'>
        <var-decl name='peer_wait_seconds' type-id='a0eb0f08' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='576'>
        <var-decl name='admission_seconds' type-id='a0eb0f08' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='640'>
        <var-decl name='planning_seconds' type-id='a0eb0f08' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='704'>
        <var-decl name='gather_seconds' type-id='a0eb0f08' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='768'>
        <var-decl name='wire_seconds' type-id='a0eb0f08' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='832'>
        <var-decl name='scatter_seconds' type-id='a0eb0f08' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='896'>
        <var-decl name='retryable' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='928'>
        <var-decl name='encrypted' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='960'>
        <var-decl name='wire_bytes' type-id='9c313c2d' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='kvf_scope' size-in-bits='64' is-struct='yes' visibility='default' id='a64ee1a9'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='id' type-id='9c313c2d' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='kvf_selection' size-in-bits='192' is-struct='yes' visibility='default' id='d5eb04d7'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='list' type-id='43584273' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='indices' type-id='713a56f5' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='count' type-id='b59d7dce' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='kvf_send_args' size-in-bits='896' is-struct='yes' visibility='default' id='c8c3cd07'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='id' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='blocks' type-id='370ea73e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='group_count' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='tokens' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='sliced' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='aux' type-id='7b5c78cd' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='512'>
        <var-decl name='ready' type-id='2b5652a5' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='640'>
        <var-decl name='timeout' type-id='a0eb0f08' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='704'>
        <var-decl name='priority' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='768'>
        <var-decl name='bytes_per_second' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='832'>
        <var-decl name='receivers' type-id='9c313c2d' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='kvf_slice' size-in-bits='704' is-struct='yes' visibility='default' id='e52460bb'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='layer_begin' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='96'>
        <var-decl name='layer_end' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='token_begin' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='token_end' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='ready' type-id='2b5652a5' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='last' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='aux' type-id='7b5c78cd' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='576'>
        <var-decl name='blocks' type-id='370ea73e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='640'>
        <var-decl name='group_count' type-id='b59d7dce' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='kvf_span' size-in-bits='192' is-struct='yes' visibility='default' id='a9701b77'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='region' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='offset' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='length' type-id='9c313c2d' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='kvf_stats' size-in-bits='1856' is-struct='yes' visibility='default' id='3eb4088e'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='bytes_sent' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='bytes_received' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='messages_sent' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='message_bytes_sent' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='messages_refused' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='links_retired' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='buffers_quarantined' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='512'>
        <var-decl name='staging_capacity_bytes' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='576'>
        <var-decl name='staging_allocated_bytes' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='640'>
        <var-decl name='staging_in_use_bytes' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='704'>
        <var-decl name='quarantine_bytes' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='768'>
        <var-decl name='peers' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='832'>
        <var-decl name='live_writes' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='896'>
        <var-decl name='live_sessions' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='960'>
        <var-decl name='orphaned_requests' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1024'>
        <var-decl name='tombstones' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1088'>
        <var-decl name='rails_up' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1152'>
        <var-decl name='rails_down' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1216'>
        <var-decl name='writes_resumed' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1280'>
        <var-decl name='rdma_fallbacks' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1344'>
        <var-decl name='numa_bindings_denied' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1408'>
        <var-decl name='strangers_dropped' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1472'>
        <var-decl name='unencrypted_peers' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1536'>
        <var-decl name='secret_changes' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1600'>
        <var-decl name='strangers' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1664'>
        <var-decl name='draining' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1728'>
        <var-decl name='wire_bytes_sent' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1792'>
        <var-decl name='wire_bytes_received' type-id='9c313c2d' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='kvf_strided' size-in-bits='1152' is-struct='yes' visibility='default' id='a263f1e6'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='region' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='base' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='offsets' type-id='713a56f5' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='offset_count' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='run' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='dim_count' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='dims' type-id='465fcfc5' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='kvf_tensor' size-in-bits='448' is-struct='yes' visibility='default' id='8738d10a'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='data' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='layer' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='axes' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='axis_count' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='extents' type-id='505bed1a' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='strides' type-id='505bed1a' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='kvf_token' size-in-bits='128' is-struct='yes' visibility='default' id='933bd730'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='bytes' type-id='fa9986a5' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='kvf_transceiver' size-in-bits='64' is-struct='yes' visibility='default' id='caa65b8f'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='id' type-id='9c313c2d' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='kvf_write_args' size-in-bits='1728' is-struct='yes' visibility='default' id='d85ac1ee'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='token' type-id='ad429533' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='source' type-id='2a0681f2' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='destination' type-id='2a0681f2' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='704'>
        <var-decl name='label' type-id='7b5c78cd' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='832'>
        <var-decl name='notice' type-id='7b5c78cd' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='960'>
        <var-decl name='ready' type-id='2b5652a5' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1088'>
        <var-decl name='timeout' type-id='a0eb0f08' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1152'>
        <var-decl name='priority' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1216'>
        <var-decl name='bytes_per_second' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1280'>
        <var-decl name='prepared_source' type-id='fa99f280' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1472'>
        <var-decl name='prepared_destination' type-id='fa99f280' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1664'>
        <var-decl name='scope' type-id='9c313c2d' visibility='default'/>
      </data-member>
    </class-decl>
    <typedef-decl name='__int32_t' type-id='95e97e5e' id='33f57a65'/>
    <typedef-decl name='__int64_t' type-id='95e97e5f' id='0c9942d2'/>
    <typedef-decl name='__uint32_t' type-id='f0981eec' id='62f1140c'/>
    <typedef-decl name='__uint64_t' type-id='f0981eeb' id='8910171f'/>
    <typedef-decl name='__uint8_t' type-id='002ac4a6' id='c51d6389'/>
    <typedef-decl name='int32_t' type-id='33f57a65' id='3ff5601b'/>
    <typedef-decl name='int64_t' type-id='0c9942d2' id='9da381c4'/>
    <typedef-decl name='kvf_agent' type-id='49840a20' id='087af873'/>
    <typedef-decl name='kvf_backend' type-id='a3756211' id='152664da'/>
    <typedef-decl name='kvf_blocks' type-id='04eafe6d' id='2bea1bf0'/>
    <typedef-decl name='kvf_bytes' type-id='0390df26' id='7b5c78cd'/>
    <typedef-decl name='kvf_cache' type-id='894f79c7' id='67a17ce4'/>
    <typedef-decl name='kvf_code' type-id='3ff5601b' id='0552fa7b'/>
    <typedef-decl name='kvf_delivery' type-id='ccd7517b' id='5fd04746'/>
    <typedef-decl name='kvf_dim' type-id='91b5777b' id='20df6a10'/>
    <typedef-decl name='kvf_error' type-id='5430c01b' id='ab18a0d0'/>
    <typedef-decl name='kvf_grant' type-id='ef5b5a7b' id='657b9514'/>
    <typedef-decl name='kvf_group' type-id='679b100a' id='970d1e39'/>
    <typedef-decl name='kvf_list' type-id='19ef163b' id='2a0681f2'/>
    <typedef-decl name='kvf_log_callback' type-id='03e976a4' id='c5f4173a'/>
    <typedef-decl name='kvf_memory' type-id='a1d2c88c' id='690c0901'/>
    <typedef-decl name='kvf_offer_args' type-id='a53177a5' id='b0c5e284'/>
    <typedef-decl name='kvf_op' type-id='999ca7ac' id='4242dbc1'/>
    <typedef-decl name='kvf_option' type-id='f46f144e' id='e42c28eb'/>
    <typedef-decl name='kvf_peer' type-id='1a8707c3' id='f9a16fd6'/>
    <typedef-decl name='kvf_prepared' type-id='047e5476' id='43584273'/>
    <typedef-decl name='kvf_queue' type-id='6a037a52' id='3a2ae181'/>
    <typedef-decl name='kvf_read_args' type-id='343f86e5' id='2d6ddc26'/>
    <typedef-decl name='kvf_ready' type-id='7a73c75a' id='2b5652a5'/>
    <typedef-decl name='kvf_receive_args' type-id='158f3fa4' id='110d6499'/>
    <typedef-decl name='kvf_region' type-id='ac7b419b' id='e3e38a02'/>
    <typedef-decl name='kvf_region_extent' type-id='d3c00ae4' id='67f0eae7'/>
    <typedef-decl name='kvf_result' type-id='47cc049a' id='bd33c1af'/>
    <typedef-decl name='kvf_scope' type-id='a64ee1a9' id='cefff8c2'/>
    <typedef-decl name='kvf_selection' type-id='d5eb04d7' id='fa99f280'/>
    <typedef-decl name='kvf_send_args' type-id='c8c3cd07' id='735d35e8'/>
    <typedef-decl name='kvf_slice' type-id='e52460bb' id='efb7cb84'/>
    <typedef-decl name='kvf_span' type-id='a9701b77' id='2276f43e'/>
    <typedef-decl name='kvf_stats' type-id='3eb4088e' id='19ac2bfd'/>
    <typedef-decl name='kvf_strided' type-id='a263f1e6' id='ce9ec49d'/>
    <typedef-decl name='kvf_tensor' type-id='8738d10a' id='47d37b9f'/>
    <typedef-decl name='kvf_token' type-id='933bd730' id='ad429533'/>
    <typedef-decl name='kvf_transceiver' type-id='caa65b8f' id='4254c348'/>
    <typedef-decl name='kvf_write_args' type-id='d85ac1ee' id='eca0b6db'/>
    <typedef-decl name='size_t' type-id='f0981eeb' id='b59d7dce'/>
    <typedef-decl name='uint32_t' type-id='62f1140c' id='8f92235e'/>
    <typedef-decl name='uint64_t' type-id='8910171f' id='9c313c2d'/>
    <typedef-decl name='uint8_t' type-id='c51d6389' id='b96825af'/>
    <array-type-def dimensions='1' type-id='b96825af' size-in-bits='128' id='fa9986a5'>
      <subrange length='16' type-id='f0981eeb' id='848d0938'/>
    </array-type-def>
    <type-decl name='unsigned char' size-in-bits='8' id='002ac4a6'/>
    <type-decl name='unsigned int' size-in-bits='32' id='f0981eec'/>
    <type-decl name='unsigned long int' size-in-bits='64' id='f0981eeb'/>
    <pointer-type-def type-id='a84c031d' size-in-bits='64' id='26a90f95'/>
    <pointer-type-def type-id='26a90f95' size-in-bits='64' id='9b23c9ad'/>
    <qualified-type-def type-id='a84c031d' const='yes' id='9b45d938'/>
    <pointer-type-def type-id='9b45d938' size-in-bits='64' id='80f4b756'/>
    <pointer-type-def type-id='403dbc71' size-in-bits='64' id='e5f872ed'/>
    <pointer-type-def type-id='50073a04' size-in-bits='64' id='8e28ced6'/>
    <pointer-type-def type-id='cacf0f16' size-in-bits='64' id='36b5e028'/>
    <qualified-type-def type-id='80f4b756' const='yes' id='b99c00c9'/>
    <pointer-type-def type-id='b99c00c9' size-in-bits='64' id='13956559'/>
    <pointer-type-def type-id='80f4b756' size-in-bits='64' id='7d3cd834'/>
    <qualified-type-def type-id='a6c45d85' const='yes' id='73f3791e'/>
    <pointer-type-def type-id='73f3791e' size-in-bits='64' id='bc47ccdc'/>
    <qualified-type-def type-id='9da381c4' const='yes' id='f07b7694'/>
    <pointer-type-def type-id='f07b7694' size-in-bits='64' id='505bed1a'/>
    <qualified-type-def type-id='2bea1bf0' const='yes' id='fa13baa0'/>
    <pointer-type-def type-id='fa13baa0' size-in-bits='64' id='370ea73e'/>
    <qualified-type-def type-id='67a17ce4' const='yes' id='769fe294'/>
    <pointer-type-def type-id='769fe294' size-in-bits='64' id='7bb1f11a'/>
    <qualified-type-def type-id='0552fa7b' const='yes' id='139bb90b'/>
    <pointer-type-def type-id='139bb90b' size-in-bits='64' id='ff246ef3'/>
    <qualified-type-def type-id='ab18a0d0' const='yes' id='b4e3f460'/>
    <pointer-type-def type-id='b4e3f460' size-in-bits='64' id='0cd9907e'/>
    <qualified-type-def type-id='970d1e39' const='yes' id='03b44e49'/>
    <pointer-type-def type-id='03b44e49' size-in-bits='64' id='37d765d9'/>
    <qualified-type-def type-id='2a0681f2' const='yes' id='5b1b20c2'/>
    <pointer-type-def type-id='5b1b20c2' size-in-bits='64' id='53b4cd38'/>
    <qualified-type-def type-id='b0c5e284' const='yes' id='b63f58d4'/>
    <pointer-type-def type-id='b63f58d4' size-in-bits='64' id='e3b917da'/>
    <qualified-type-def type-id='e42c28eb' const='yes' id='1c563c7b'/>
    <pointer-type-def type-id='1c563c7b' size-in-bits='64' id='ecc0f383'/>
    <qualified-type-def type-id='2d6ddc26' const='yes' id='8e82f8d6'/>
    <pointer-type-def type-id='8e82f8d6' size-in-bits='64' id='542df4b4'/>
    <qualified-type-def type-id='110d6499' const='yes' id='d2520309'/>
    <pointer-type-def type-id='d2520309' size-in-bits='64' id='3a1af019'/>
    <qualified-type-def type-id='67f0eae7' const='yes' id='86740f77'/>
    <pointer-type-def type-id='86740f77' size-in-bits='64' id='05b42f67'/>
    <qualified-type-def type-id='735d35e8' const='yes' id='b8185298'/>
    <pointer-type-def type-id='b8185298' size-in-bits='64' id='804a2e36'/>
    <qualified-type-def type-id='efb7cb84' const='yes' id='88505994'/>
    <pointer-type-def type-id='88505994' size-in-bits='64' id='547d461a'/>
    <qualified-type-def type-id='2276f43e' const='yes' id='917b98ce'/>
    <pointer-type-def type-id='917b98ce' size-in-bits='64' id='e991aeec'/>
    <qualified-type-def type-id='ce9ec49d' const='yes' id='4b4188ad'/>
    <pointer-type-def type-id='4b4188ad' size-in-bits='64' id='ff29ec85'/>
    <qualified-type-def type-id='47d37b9f' const='yes' id='588e9fcf'/>
    <pointer-type-def type-id='588e9fcf' size-in-bits='64' id='4d85b57f'/>
    <qualified-type-def type-id='eca0b6db' const='yes' id='aff6f1ab'/>
    <pointer-type-def type-id='aff6f1ab' size-in-bits='64' id='82be2e13'/>
    <qualified-type-def type-id='9c313c2d' const='yes' id='c3b7ba7d'/>
    <pointer-type-def type-id='c3b7ba7d' size-in-bits='64' id='713a56f5'/>
    <pointer-type-def type-id='95e97e5e' size-in-bits='64' id='7292109c'/>
    <pointer-type-def type-id='3ff5601b' size-in-bits='64' id='4aafb922'/>
    <pointer-type-def type-id='087af873' size-in-bits='64' id='e8be39b6'/>
    <pointer-type-def type-id='152664da' size-in-bits='64' id='bb654c29'/>
    <pointer-type-def type-id='7b5c78cd' size-in-bits='64' id='40433bbc'/>
    <pointer-type-def type-id='0552fa7b' size-in-bits='64' id='4ee8c7e8'/>
    <pointer-type-def type-id='5fd04746' size-in-bits='64' id='8ca213eb'/>
    <pointer-type-def type-id='ab18a0d0' size-in-bits='64' id='4df3a17b'/>
    <pointer-type-def type-id='794ef64b' size-in-bits='64' id='ba3deb9f'/>
    <pointer-type-def type-id='b634f1a5' size-in-bits='64' id='eb7fc689'/>
    <pointer-type-def type-id='4a4153ff' size-in-bits='64' id='cf9940e3'/>
    <pointer-type-def type-id='7417b416' size-in-bits='64' id='090b0ef8'/>
    <pointer-type-def type-id='62694fa5' size-in-bits='64' id='c5e17029'/>
    <pointer-type-def type-id='75839e21' size-in-bits='64' id='8116bb2d'/>
    <pointer-type-def type-id='12bbb34d' size-in-bits='64' id='3d104199'/>
    <pointer-type-def type-id='4d90781d' size-in-bits='64' id='d39b22c1'/>
    <pointer-type-def type-id='c2e4a664' size-in-bits='64' id='8458978e'/>
    <pointer-type-def type-id='bdcc3cb3' size-in-bits='64' id='75a6f97f'/>
    <pointer-type-def type-id='15e99083' size-in-bits='64' id='c3ea7637'/>
    <pointer-type-def type-id='e1ed0da6' size-in-bits='64' id='d8f250b0'/>
    <pointer-type-def type-id='a3f8f65e' size-in-bits='64' id='a7a16218'/>
    <pointer-type-def type-id='ca1f5254' size-in-bits='64' id='bac5033e'/>
    <pointer-type-def type-id='73cffbc6' size-in-bits='64' id='68051960'/>
    <pointer-type-def type-id='15a6a0cb' size-in-bits='64' id='0e8ac5a7'/>
    <pointer-type-def type-id='2fb6d71a' size-in-bits='64' id='5612a31c'/>
    <pointer-type-def type-id='1b69b2d8' size-in-bits='64' id='0fe19a0a'/>
    <pointer-type-def type-id='d88dcae0' size-in-bits='64' id='732b5152'/>
    <pointer-type-def type-id='2d91b4b4' size-in-bits='64' id='1762359e'/>
    <pointer-type-def type-id='2e74b0ad' size-in-bits='64' id='69a92351'/>
    <pointer-type-def type-id='603dc41e' size-in-bits='64' id='fba284b0'/>
    <pointer-type-def type-id='a7cc377c' size-in-bits='64' id='45fea366'/>
    <pointer-type-def type-id='4cf8a47a' size-in-bits='64' id='a1d8d80c'/>
    <pointer-type-def type-id='a5633e35' size-in-bits='64' id='8ae2d761'/>
    <pointer-type-def type-id='4d331fe7' size-in-bits='64' id='eff00d13'/>
    <pointer-type-def type-id='bbb89615' size-in-bits='64' id='5415a749'/>
    <pointer-type-def type-id='1d52fb5c' size-in-bits='64' id='3d5b78f6'/>
    <pointer-type-def type-id='4b8dc560' size-in-bits='64' id='1d97ecca'/>
    <pointer-type-def type-id='075e7fb4' size-in-bits='64' id='f0b5c48e'/>
    <pointer-type-def type-id='cd30f56f' size-in-bits='64' id='83201fbb'/>
    <pointer-type-def type-id='ac44d9f3' size-in-bits='64' id='380f58bf'/>
    <pointer-type-def type-id='9bd71d87' size-in-bits='64' id='50552db3'/>
    <pointer-type-def type-id='00f94cc7' size-in-bits='64' id='4d461bf3'/>
    <pointer-type-def type-id='4c27942b' size-in-bits='64' id='1f930d9f'/>
    <pointer-type-def type-id='d6714400' size-in-bits='64' id='5a0de3f2'/>
    <pointer-type-def type-id='97b841a4' size-in-bits='64' id='f318e6e6'/>
    <pointer-type-def type-id='d626739a' size-in-bits='64' id='eda5a704'/>
    <pointer-type-def type-id='2c0f0158' size-in-bits='64' id='d520754a'/>
    <pointer-type-def type-id='c5f5664a' size-in-bits='64' id='11bf23fc'/>
    <pointer-type-def type-id='197584d0' size-in-bits='64' id='f38e7942'/>
    <pointer-type-def type-id='6570e9d4' size-in-bits='64' id='456a7d56'/>
    <pointer-type-def type-id='4186274f' size-in-bits='64' id='3c8165e3'/>
    <pointer-type-def type-id='adbb08b8' size-in-bits='64' id='f8439c1a'/>
    <pointer-type-def type-id='acdc8b8c' size-in-bits='64' id='99d1aefe'/>
    <pointer-type-def type-id='da3889e6' size-in-bits='64' id='d280d458'/>
    <pointer-type-def type-id='1a663e47' size-in-bits='64' id='d657b0e3'/>
    <pointer-type-def type-id='3131fe92' size-in-bits='64' id='7b2a276c'/>
    <pointer-type-def type-id='d0a84c49' size-in-bits='64' id='f674f29d'/>
    <pointer-type-def type-id='1e718136' size-in-bits='64' id='5f2fa798'/>
    <pointer-type-def type-id='b049cf7e' size-in-bits='64' id='b64f7d98'/>
    <pointer-type-def type-id='d5159c8f' size-in-bits='64' id='c91ccc63'/>
    <pointer-type-def type-id='e4d6316d' size-in-bits='64' id='257caae1'/>
    <pointer-type-def type-id='f7254fdc' size-in-bits='64' id='4a31a1ae'/>
    <pointer-type-def type-id='27a3c688' size-in-bits='64' id='0f509882'/>
    <pointer-type-def type-id='657b9514' size-in-bits='64' id='57ecc91b'/>
    <pointer-type-def type-id='4242dbc1' size-in-bits='64' id='abd94b9a'/>
    <pointer-type-def type-id='f9a16fd6' size-in-bits='64' id='8c0c07c3'/>
    <pointer-type-def type-id='43584273' size-in-bits='64' id='523f6b6c'/>
    <pointer-type-def type-id='3a2ae181' size-in-bits='64' id='f7e301b0'/>
    <pointer-type-def type-id='e3e38a02' size-in-bits='64' id='db206f4b'/>
    <pointer-type-def type-id='bd33c1af' size-in-bits='64' id='69af8698'/>
    <pointer-type-def type-id='cefff8c2' size-in-bits='64' id='e650b011'/>
    <pointer-type-def type-id='2276f43e' size-in-bits='64' id='4582a7cf'/>
    <pointer-type-def type-id='19ac2bfd' size-in-bits='64' id='07395b14'/>
    <pointer-type-def type-id='ad429533' size-in-bits='64' id='c31135e6'/>
    <pointer-type-def type-id='4254c348' size-in-bits='64' id='fa2aa3c7'/>
    <pointer-type-def type-id='b59d7dce' size-in-bits='64' id='78c01427'/>
    <pointer-type-def type-id='95a36f14' size-in-bits='64' id='592621ce'/>
    <pointer-type-def type-id='9c313c2d' size-in-bits='64' id='5d6479ae'/>
    <pointer-type-def type-id='5f052b26' size-in-bits='64' id='05f34770'/>
    <pointer-type-def type-id='a6d47944' size-in-bits='64' id='6e0011a6'/>
    <pointer-type-def type-id='b9d5c5cc' size-in-bits='64' id='9c6894be'/>
    <pointer-type-def type-id='60d93f92' size-in-bits='64' id='03e976a4'/>
    <pointer-type-def type-id='48b5725f' size-in-bits='64' id='eaa32e2f'/>
    <class-decl name='kvf_error' is-struct='yes' visibility='default' is-declaration-only='yes' id='5430c01b'/>
    <type-decl name='void' id='48b5725f'/>
    <var-decl name='kvf_agent_close_type' type-id='8116bb2d' mangled-name='kvf_agent_close_type' visibility='default' elf-symbol-id='kvf_agent_close_type'/>
    <var-decl name='kvf_agent_drain_type' type-id='75a6f97f' mangled-name='kvf_agent_drain_type' visibility='default' elf-symbol-id='kvf_agent_drain_type'/>
    <var-decl name='kvf_agent_expect_type' type-id='c3ea7637' mangled-name='kvf_agent_expect_type' visibility='default' elf-symbol-id='kvf_agent_expect_type'/>
    <var-decl name='kvf_agent_info_type' type-id='d8f250b0' mangled-name='kvf_agent_info_type' visibility='default' elf-symbol-id='kvf_agent_info_type'/>
    <var-decl name='kvf_agent_metrics_type' type-id='3d104199' mangled-name='kvf_agent_metrics_type' visibility='default' elf-symbol-id='kvf_agent_metrics_type'/>
    <var-decl name='kvf_agent_open_type' type-id='cf9940e3' mangled-name='kvf_agent_open_type' visibility='default' elf-symbol-id='kvf_agent_open_type'/>
    <var-decl name='kvf_agent_prepare_type' type-id='d39b22c1' mangled-name='kvf_agent_prepare_type' visibility='default' elf-symbol-id='kvf_agent_prepare_type'/>
    <var-decl name='kvf_agent_stats_type' type-id='a7a16218' mangled-name='kvf_agent_stats_type' visibility='default' elf-symbol-id='kvf_agent_stats_type'/>
    <var-decl name='kvf_backends_type' type-id='4a31a1ae' mangled-name='kvf_backends_type' visibility='default' elf-symbol-id='kvf_backends_type'/>
    <var-decl name='kvf_code_name_type' type-id='36b5e028' mangled-name='kvf_code_name_type' visibility='default' elf-symbol-id='kvf_code_name_type'/>
    <var-decl name='kvf_consensus_type' type-id='eb7fc689' mangled-name='kvf_consensus_type' visibility='default' elf-symbol-id='kvf_consensus_type'/>
    <var-decl name='kvf_error_code_type' type-id='592621ce' mangled-name='kvf_error_code_type' visibility='default' elf-symbol-id='kvf_error_code_type'/>
    <var-decl name='kvf_error_free_type' type-id='6e0011a6' mangled-name='kvf_error_free_type' visibility='default' elf-symbol-id='kvf_error_free_type'/>
    <var-decl name='kvf_error_message_type' type-id='8e28ced6' mangled-name='kvf_error_message_type' visibility='default' elf-symbol-id='kvf_error_message_type'/>
    <var-decl name='kvf_grant_bind_type' type-id='1762359e' mangled-name='kvf_grant_bind_type' visibility='default' elf-symbol-id='kvf_grant_bind_type'/>
    <var-decl name='kvf_grant_close_type' type-id='0fe19a0a' mangled-name='kvf_grant_close_type' visibility='default' elf-symbol-id='kvf_grant_close_type'/>
    <var-decl name='kvf_grant_expect_type' type-id='732b5152' mangled-name='kvf_grant_expect_type' visibility='default' elf-symbol-id='kvf_grant_expect_type'/>
    <var-decl name='kvf_grant_open_type' type-id='8458978e' mangled-name='kvf_grant_open_type' visibility='default' elf-symbol-id='kvf_grant_open_type'/>
    <var-decl name='kvf_grant_open_for_type' type-id='68051960' mangled-name='kvf_grant_open_for_type' visibility='default' elf-symbol-id='kvf_grant_open_for_type'/>
    <var-decl name='kvf_log_configure_type' type-id='9c6894be' mangled-name='kvf_log_configure_type' visibility='default' elf-symbol-id='kvf_log_configure_type'/>
    <var-decl name='kvf_offer_type' type-id='7b2a276c' mangled-name='kvf_offer_type' visibility='default' elf-symbol-id='kvf_offer_type'/>
    <var-decl name='kvf_offer_withdraw_type' type-id='69a92351' mangled-name='kvf_offer_withdraw_type' visibility='default' elf-symbol-id='kvf_offer_withdraw_type'/>
    <var-decl name='kvf_op_cancel_type' type-id='fba284b0' mangled-name='kvf_op_cancel_type' visibility='default' elf-symbol-id='kvf_op_cancel_type'/>
    <var-decl name='kvf_op_extend_type' type-id='a1d8d80c' mangled-name='kvf_op_extend_type' visibility='default' elf-symbol-id='kvf_op_extend_type'/>
    <var-decl name='kvf_op_release_type' type-id='69a92351' mangled-name='kvf_op_release_type' visibility='default' elf-symbol-id='kvf_op_release_type'/>
    <var-decl name='kvf_op_wait_type' type-id='8ae2d761' mangled-name='kvf_op_wait_type' visibility='default' elf-symbol-id='kvf_op_wait_type'/>
    <var-decl name='kvf_peer_add_type' type-id='bac5033e' mangled-name='kvf_peer_add_type' visibility='default' elf-symbol-id='kvf_peer_add_type'/>
    <var-decl name='kvf_peer_notify_type' type-id='380f58bf' mangled-name='kvf_peer_notify_type' visibility='default' elf-symbol-id='kvf_peer_notify_type'/>
    <var-decl name='kvf_peer_prepare_type' type-id='f0b5c48e' mangled-name='kvf_peer_prepare_type' visibility='default' elf-symbol-id='kvf_peer_prepare_type'/>
    <var-decl name='kvf_peer_release_type' type-id='3d5b78f6' mangled-name='kvf_peer_release_type' visibility='default' elf-symbol-id='kvf_peer_release_type'/>
    <var-decl name='kvf_prepared_release_type' type-id='50552db3' mangled-name='kvf_prepared_release_type' visibility='default' elf-symbol-id='kvf_prepared_release_type'/>
    <var-decl name='kvf_pull_type' type-id='f674f29d' mangled-name='kvf_pull_type' visibility='default' elf-symbol-id='kvf_pull_type'/>
    <var-decl name='kvf_queue_close_type' type-id='4d461bf3' mangled-name='kvf_queue_close_type' visibility='default' elf-symbol-id='kvf_queue_close_type'/>
    <var-decl name='kvf_queue_fd_type' type-id='5a0de3f2' mangled-name='kvf_queue_fd_type' visibility='default' elf-symbol-id='kvf_queue_fd_type'/>
    <var-decl name='kvf_queue_open_type' type-id='c5e17029' mangled-name='kvf_queue_open_type' visibility='default' elf-symbol-id='kvf_queue_open_type'/>
    <var-decl name='kvf_queue_poll_type' type-id='1f930d9f' mangled-name='kvf_queue_poll_type' visibility='default' elf-symbol-id='kvf_queue_poll_type'/>
    <var-decl name='kvf_queue_watch_type' type-id='f318e6e6' mangled-name='kvf_queue_watch_type' visibility='default' elf-symbol-id='kvf_queue_watch_type'/>
    <var-decl name='kvf_queue_watch_layer_type' type-id='eda5a704' mangled-name='kvf_queue_watch_layer_type' visibility='default' elf-symbol-id='kvf_queue_watch_layer_type'/>
    <var-decl name='kvf_read_type' type-id='1d97ecca' mangled-name='kvf_read_type' visibility='default' elf-symbol-id='kvf_read_type'/>
    <var-decl name='kvf_receive_type' type-id='f674f29d' mangled-name='kvf_receive_type' visibility='default' elf-symbol-id='kvf_receive_type'/>
    <var-decl name='kvf_receive_wait_layer_type' type-id='5415a749' mangled-name='kvf_receive_wait_layer_type' visibility='default' elf-symbol-id='kvf_receive_wait_layer_type'/>
    <var-decl name='kvf_region_register_type' type-id='5612a31c' mangled-name='kvf_region_register_type' visibility='default' elf-symbol-id='kvf_region_register_type'/>
    <var-decl name='kvf_region_release_type' type-id='d520754a' mangled-name='kvf_region_release_type' visibility='default' elf-symbol-id='kvf_region_release_type'/>
    <var-decl name='kvf_scope_fence_type' type-id='11bf23fc' mangled-name='kvf_scope_fence_type' visibility='default' elf-symbol-id='kvf_scope_fence_type'/>
    <var-decl name='kvf_scope_open_type' type-id='0e8ac5a7' mangled-name='kvf_scope_open_type' visibility='default' elf-symbol-id='kvf_scope_open_type'/>
    <var-decl name='kvf_send_type' type-id='5f2fa798' mangled-name='kvf_send_type' visibility='default' elf-symbol-id='kvf_send_type'/>
    <var-decl name='kvf_send_deliveries_type' type-id='eff00d13' mangled-name='kvf_send_deliveries_type' visibility='default' elf-symbol-id='kvf_send_deliveries_type'/>
    <var-decl name='kvf_send_slice_type' type-id='45fea366' mangled-name='kvf_send_slice_type' visibility='default' elf-symbol-id='kvf_send_slice_type'/>
    <var-decl name='kvf_spans_from_address_table_type' type-id='090b0ef8' mangled-name='kvf_spans_from_address_table_type' visibility='default' elf-symbol-id='kvf_spans_from_address_table_type'/>
    <var-decl name='kvf_spans_from_addresses_type' type-id='0f509882' mangled-name='kvf_spans_from_addresses_type' visibility='default' elf-symbol-id='kvf_spans_from_addresses_type'/>
    <var-decl name='kvf_text_free_type' type-id='05f34770' mangled-name='kvf_text_free_type' visibility='default' elf-symbol-id='kvf_text_free_type'/>
    <var-decl name='kvf_transceiver_address_type' type-id='3c8165e3' mangled-name='kvf_transceiver_address_type' visibility='default' elf-symbol-id='kvf_transceiver_address_type'/>
    <var-decl name='kvf_transceiver_cancel_type' type-id='d280d458' mangled-name='kvf_transceiver_cancel_type' visibility='default' elf-symbol-id='kvf_transceiver_cancel_type'/>
    <var-decl name='kvf_transceiver_cancel_remote_send_type' type-id='f8439c1a' mangled-name='kvf_transceiver_cancel_remote_send_type' visibility='default' elf-symbol-id='kvf_transceiver_cancel_remote_send_type'/>
    <var-decl name='kvf_transceiver_close_type' type-id='f38e7942' mangled-name='kvf_transceiver_close_type' visibility='default' elf-symbol-id='kvf_transceiver_close_type'/>
    <var-decl name='kvf_transceiver_drain_type' type-id='b64f7d98' mangled-name='kvf_transceiver_drain_type' visibility='default' elf-symbol-id='kvf_transceiver_drain_type'/>
    <var-decl name='kvf_transceiver_extend_remote_send_type' type-id='99d1aefe' mangled-name='kvf_transceiver_extend_remote_send_type' visibility='default' elf-symbol-id='kvf_transceiver_extend_remote_send_type'/>
    <var-decl name='kvf_transceiver_incarnation_type' type-id='257caae1' mangled-name='kvf_transceiver_incarnation_type' visibility='default' elf-symbol-id='kvf_transceiver_incarnation_type'/>
    <var-decl name='kvf_transceiver_metrics_type' type-id='456a7d56' mangled-name='kvf_transceiver_metrics_type' visibility='default' elf-symbol-id='kvf_transceiver_metrics_type'/>
    <var-decl name='kvf_transceiver_open_type' type-id='ba3deb9f' mangled-name='kvf_transceiver_open_type' visibility='default' elf-symbol-id='kvf_transceiver_open_type'/>
    <var-decl name='kvf_transceiver_probe_type' type-id='d657b0e3' mangled-name='kvf_transceiver_probe_type' visibility='default' elf-symbol-id='kvf_transceiver_probe_type'/>
    <var-decl name='kvf_transceiver_stats_type' type-id='c91ccc63' mangled-name='kvf_transceiver_stats_type' visibility='default' elf-symbol-id='kvf_transceiver_stats_type'/>
    <var-decl name='kvf_version_type' type-id='e5f872ed' mangled-name='kvf_version_type' visibility='default' elf-symbol-id='kvf_version_type'/>
    <var-decl name='kvf_write_type' type-id='83201fbb' mangled-name='kvf_write_type' visibility='default' elf-symbol-id='kvf_write_type'/>
    <function-type size-in-bits='64' id='403dbc71'>
      <return type-id='80f4b756'/>
    </function-type>
    <function-type size-in-bits='64' id='50073a04'>
      <parameter type-id='0cd9907e'/>
      <return type-id='80f4b756'/>
    </function-type>
    <function-type size-in-bits='64' id='cacf0f16'>
      <parameter type-id='0552fa7b'/>
      <return type-id='80f4b756'/>
    </function-type>
    <function-type size-in-bits='64' id='95a36f14'>
      <parameter type-id='0cd9907e'/>
      <return type-id='0552fa7b'/>
    </function-type>
    <function-type size-in-bits='64' id='75839e21'>
      <parameter type-id='087af873'/>
      <return type-id='4df3a17b'/>
    </function-type>
    <function-type size-in-bits='64' id='12bbb34d'>
      <parameter type-id='087af873'/>
      <parameter type-id='9b23c9ad'/>
      <return type-id='4df3a17b'/>
    </function-type>
    <function-type size-in-bits='64' id='ca1f5254'>
      <parameter type-id='087af873'/>
      <parameter type-id='7b5c78cd'/>
      <parameter type-id='8c0c07c3'/>
      <return type-id='4df3a17b'/>
    </function-type>
    <function-type size-in-bits='64' id='c2e4a664'>
      <parameter type-id='087af873'/>
      <parameter type-id='e991aeec'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='2b5652a5'/>
      <parameter type-id='57ecc91b'/>
      <parameter type-id='c31135e6'/>
      <return type-id='4df3a17b'/>
    </function-type>
    <function-type size-in-bits='64' id='4d90781d'>
      <parameter type-id='087af873'/>
      <parameter type-id='e991aeec'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='523f6b6c'/>
      <return type-id='4df3a17b'/>
    </function-type>
    <function-type size-in-bits='64' id='bdcc3cb3'>
      <parameter type-id='087af873'/>
      <parameter type-id='a0eb0f08'/>
      <parameter type-id='4aafb922'/>
      <return type-id='4df3a17b'/>
    </function-type>
    <function-type size-in-bits='64' id='15e99083'>
      <parameter type-id='087af873'/>
      <parameter type-id='a0eb0f08'/>
      <parameter type-id='abd94b9a'/>
      <return type-id='4df3a17b'/>
    </function-type>
    <function-type size-in-bits='64' id='e1ed0da6'>
      <parameter type-id='087af873'/>
      <parameter type-id='40433bbc'/>
      <return type-id='4df3a17b'/>
    </function-type>
    <function-type size-in-bits='64' id='a3f8f65e'>
      <parameter type-id='087af873'/>
      <parameter type-id='07395b14'/>
      <return type-id='4df3a17b'/>
    </function-type>
    <function-type size-in-bits='64' id='73cffbc6'>
      <parameter type-id='087af873'/>
      <parameter type-id='8f92235e'/>
      <parameter type-id='e991aeec'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='2b5652a5'/>
      <parameter type-id='57ecc91b'/>
      <parameter type-id='c31135e6'/>
      <return type-id='4df3a17b'/>
    </function-type>
    <function-type size-in-bits='64' id='15a6a0cb'>
      <parameter type-id='087af873'/>
      <parameter type-id='9c313c2d'/>
      <parameter type-id='e650b011'/>
      <return type-id='4df3a17b'/>
    </function-type>
    <function-type size-in-bits='64' id='2fb6d71a'>
      <parameter type-id='087af873'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='9c313c2d'/>
      <parameter type-id='690c0901'/>
      <parameter type-id='db206f4b'/>
      <return type-id='4df3a17b'/>
    </function-type>
    <function-type size-in-bits='64' id='1b69b2d8'>
      <parameter type-id='657b9514'/>
      <return type-id='4df3a17b'/>
    </function-type>
    <function-type size-in-bits='64' id='2d91b4b4'>
      <parameter type-id='657b9514'/>
      <parameter type-id='7b5c78cd'/>
      <parameter type-id='53b4cd38'/>
      <return type-id='4df3a17b'/>
    </function-type>
    <function-type size-in-bits='64' id='d88dcae0'>
      <parameter type-id='657b9514'/>
      <parameter type-id='a0eb0f08'/>
      <parameter type-id='abd94b9a'/>
      <return type-id='4df3a17b'/>
    </function-type>
    <function-type size-in-bits='64' id='2e74b0ad'>
      <parameter type-id='4242dbc1'/>
      <return type-id='4df3a17b'/>
    </function-type>
    <function-type size-in-bits='64' id='603dc41e'>
      <parameter type-id='4242dbc1'/>
      <parameter type-id='80f4b756'/>
      <return type-id='4df3a17b'/>
    </function-type>
    <function-type size-in-bits='64' id='a7cc377c'>
      <parameter type-id='4242dbc1'/>
      <parameter type-id='547d461a'/>
      <return type-id='4df3a17b'/>
    </function-type>
    <function-type size-in-bits='64' id='4cf8a47a'>
      <parameter type-id='4242dbc1'/>
      <parameter type-id='a0eb0f08'/>
      <return type-id='4df3a17b'/>
    </function-type>
    <function-type size-in-bits='64' id='a5633e35'>
      <parameter type-id='4242dbc1'/>
      <parameter type-id='a0eb0f08'/>
      <parameter type-id='69af8698'/>
      <return type-id='4df3a17b'/>
    </function-type>
    <function-type size-in-bits='64' id='4d331fe7'>
      <parameter type-id='4242dbc1'/>
      <parameter type-id='8ca213eb'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='78c01427'/>
      <return type-id='4df3a17b'/>
    </function-type>
    <function-type size-in-bits='64' id='bbb89615'>
      <parameter type-id='4242dbc1'/>
      <parameter type-id='8f92235e'/>
      <parameter type-id='a0eb0f08'/>
      <parameter type-id='4aafb922'/>
      <return type-id='4df3a17b'/>
    </function-type>
    <function-type size-in-bits='64' id='1d52fb5c'>
      <parameter type-id='f9a16fd6'/>
      <return type-id='4df3a17b'/>
    </function-type>
    <function-type size-in-bits='64' id='ac44d9f3'>
      <parameter type-id='f9a16fd6'/>
      <parameter type-id='7b5c78cd'/>
      <parameter type-id='a0eb0f08'/>
      <parameter type-id='abd94b9a'/>
      <return type-id='4df3a17b'/>
    </function-type>
    <function-type size-in-bits='64' id='4b8dc560'>
      <parameter type-id='f9a16fd6'/>
      <parameter type-id='542df4b4'/>
      <parameter type-id='abd94b9a'/>
      <return type-id='4df3a17b'/>
    </function-type>
    <function-type size-in-bits='64' id='075e7fb4'>
      <parameter type-id='f9a16fd6'/>
      <parameter type-id='e991aeec'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='523f6b6c'/>
      <return type-id='4df3a17b'/>
    </function-type>
    <function-type size-in-bits='64' id='cd30f56f'>
      <parameter type-id='f9a16fd6'/>
      <parameter type-id='82be2e13'/>
      <parameter type-id='abd94b9a'/>
      <return type-id='4df3a17b'/>
    </function-type>
    <function-type size-in-bits='64' id='9bd71d87'>
      <parameter type-id='43584273'/>
      <return type-id='4df3a17b'/>
    </function-type>
    <function-type size-in-bits='64' id='00f94cc7'>
      <parameter type-id='3a2ae181'/>
      <return type-id='4df3a17b'/>
    </function-type>
    <function-type size-in-bits='64' id='97b841a4'>
      <parameter type-id='3a2ae181'/>
      <parameter type-id='4242dbc1'/>
      <return type-id='4df3a17b'/>
    </function-type>
    <function-type size-in-bits='64' id='d626739a'>
      <parameter type-id='3a2ae181'/>
      <parameter type-id='4242dbc1'/>
      <parameter type-id='8f92235e'/>
      <return type-id='4df3a17b'/>
    </function-type>
    <function-type size-in-bits='64' id='4c27942b'>
      <parameter type-id='3a2ae181'/>
      <parameter type-id='a0eb0f08'/>
      <parameter type-id='abd94b9a'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='78c01427'/>
      <return type-id='4df3a17b'/>
    </function-type>
    <function-type size-in-bits='64' id='d6714400'>
      <parameter type-id='3a2ae181'/>
      <parameter type-id='7292109c'/>
      <return type-id='4df3a17b'/>
    </function-type>
    <function-type size-in-bits='64' id='2c0f0158'>
      <parameter type-id='e3e38a02'/>
      <return type-id='4df3a17b'/>
    </function-type>
    <function-type size-in-bits='64' id='c5f5664a'>
      <parameter type-id='cefff8c2'/>
      <return type-id='4df3a17b'/>
    </function-type>
    <function-type size-in-bits='64' id='197584d0'>
      <parameter type-id='4254c348'/>
      <return type-id='4df3a17b'/>
    </function-type>
    <function-type size-in-bits='64' id='6570e9d4'>
      <parameter type-id='4254c348'/>
      <parameter type-id='9b23c9ad'/>
      <return type-id='4df3a17b'/>
    </function-type>
    <function-type size-in-bits='64' id='4186274f'>
      <parameter type-id='4254c348'/>
      <parameter type-id='7d3cd834'/>
      <return type-id='4df3a17b'/>
    </function-type>
    <function-type size-in-bits='64' id='adbb08b8'>
      <parameter type-id='4254c348'/>
      <parameter type-id='80f4b756'/>
      <parameter type-id='13956559'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='80f4b756'/>
      <return type-id='4df3a17b'/>
    </function-type>
    <function-type size-in-bits='64' id='acdc8b8c'>
      <parameter type-id='4254c348'/>
      <parameter type-id='80f4b756'/>
      <parameter type-id='13956559'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='a0eb0f08'/>
      <return type-id='4df3a17b'/>
    </function-type>
    <function-type size-in-bits='64' id='da3889e6'>
      <parameter type-id='4254c348'/>
      <parameter type-id='80f4b756'/>
      <parameter type-id='80f4b756'/>
      <return type-id='4df3a17b'/>
    </function-type>
    <function-type size-in-bits='64' id='1a663e47'>
      <parameter type-id='4254c348'/>
      <parameter type-id='80f4b756'/>
      <parameter type-id='a0eb0f08'/>
      <parameter type-id='abd94b9a'/>
      <return type-id='4df3a17b'/>
    </function-type>
    <function-type size-in-bits='64' id='3131fe92'>
      <parameter type-id='4254c348'/>
      <parameter type-id='e3b917da'/>
      <parameter type-id='abd94b9a'/>
      <return type-id='4df3a17b'/>
    </function-type>
    <function-type size-in-bits='64' id='d0a84c49'>
      <parameter type-id='4254c348'/>
      <parameter type-id='3a1af019'/>
      <parameter type-id='abd94b9a'/>
      <return type-id='4df3a17b'/>
    </function-type>
    <function-type size-in-bits='64' id='1e718136'>
      <parameter type-id='4254c348'/>
      <parameter type-id='804a2e36'/>
      <parameter type-id='abd94b9a'/>
      <return type-id='4df3a17b'/>
    </function-type>
    <function-type size-in-bits='64' id='b049cf7e'>
      <parameter type-id='4254c348'/>
      <parameter type-id='a0eb0f08'/>
      <parameter type-id='4aafb922'/>
      <return type-id='4df3a17b'/>
    </function-type>
    <function-type size-in-bits='64' id='d5159c8f'>
      <parameter type-id='4254c348'/>
      <parameter type-id='07395b14'/>
      <return type-id='4df3a17b'/>
    </function-type>
    <function-type size-in-bits='64' id='e4d6316d'>
      <parameter type-id='4254c348'/>
      <parameter type-id='5d6479ae'/>
      <return type-id='4df3a17b'/>
    </function-type>
    <function-type size-in-bits='64' id='794ef64b'>
      <parameter type-id='7bb1f11a'/>
      <parameter type-id='ecc0f383'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='fa2aa3c7'/>
      <return type-id='4df3a17b'/>
    </function-type>
    <function-type size-in-bits='64' id='b634f1a5'>
      <parameter type-id='ff246ef3'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='4ee8c7e8'/>
      <return type-id='4df3a17b'/>
    </function-type>
    <function-type size-in-bits='64' id='4a4153ff'>
      <parameter type-id='ecc0f383'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='e8be39b6'/>
      <return type-id='4df3a17b'/>
    </function-type>
    <function-type size-in-bits='64' id='7417b416'>
      <parameter type-id='05b42f67'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='713a56f5'/>
      <parameter type-id='713a56f5'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='4582a7cf'/>
      <return type-id='4df3a17b'/>
    </function-type>
    <function-type size-in-bits='64' id='62694fa5'>
      <parameter type-id='f7e301b0'/>
      <return type-id='4df3a17b'/>
    </function-type>
    <function-type size-in-bits='64' id='f7254fdc'>
      <parameter type-id='8f92235e'/>
      <parameter type-id='bb654c29'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='78c01427'/>
      <return type-id='4df3a17b'/>
    </function-type>
    <function-type size-in-bits='64' id='27a3c688'>
      <parameter type-id='9c313c2d'/>
      <parameter type-id='9c313c2d'/>
      <parameter type-id='9c313c2d'/>
      <parameter type-id='713a56f5'/>
      <parameter type-id='713a56f5'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='4582a7cf'/>
      <return type-id='4df3a17b'/>
    </function-type>
    <function-type size-in-bits='64' id='5f052b26'>
      <parameter type-id='26a90f95'/>
      <return type-id='48b5725f'/>
    </function-type>
    <function-type size-in-bits='64' id='b9d5c5cc'>
      <parameter type-id='3ff5601b'/>
      <parameter type-id='c5f4173a'/>
      <parameter type-id='eaa32e2f'/>
      <return type-id='48b5725f'/>
    </function-type>
    <function-type size-in-bits='64' id='a6d47944'>
      <parameter type-id='4df3a17b'/>
      <return type-id='48b5725f'/>
    </function-type>
    <function-type size-in-bits='64' id='60d93f92'>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='3ff5601b'/>
      <parameter type-id='80f4b756'/>
      <return type-id='48b5725f'/>
    </function-type>
  </abi-instr>
</abi-corpus>
