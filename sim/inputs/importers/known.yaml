# Settings of other tools that an import may pass over. Any other that is not read is reported.
#
# `harmless`: names that change nothing in a step's time or memory. `*` is any text.
# `usual`: for each value, or list of values, the names that are harmless when they have it.
# `inert`: names that are harmless in a log, since they act only with a switch that is read or reported.
# `hints`: names that are passed over with a word of advice.

megatron:  # without the leading dashes
  harmless: >-
    lr lr-* min-lr decoupled-lr decoupled-min-lr override-lr-scheduler override-opt-param-scheduler
    use-checkpoint-lr-scheduler use-checkpoint-opt-param-scheduler warmup weight-decay
    start-weight-decay end-weight-decay weight-decay-incr-style clip-grad adam-beta1 adam-beta2 adam-eps
    sgd-momentum seed init-method-* embedding-init-method* data-parallel-random-init no-initialization
    perform-initialization use-cpu-initialization init-model-with-meta-device lazy-mpu-init
    attention-dropout hidden-dropout loss-scale loss-scale-window initial-loss-scale min-loss-scale hysteresis
    norm-epsilon layernorm-epsilon apply-layernorm-1p layernorm-zero-centered-gamma
    apply-query-key-layer-scaling no-query-key-layer-scaling apply-residual-connection-post-layernorm
    attention-softmax-in-fp32 calculate-per-token-loss openai-gelu squared-relu rotary-* rope-* use-rope-scaling
    yarn-* mscale mscale-all-dim no-rope-freq max-position-embeddings original-max-position-embeddings
    relative-attention-*

    data-path train-data-path valid-data-path test-data-path data-args-path per-split-data-args-path
    data-cache-path data-impl data-sharding no-data-sharding split mock-data mmap-* no-mmap-bin-files
    num-workers num-dataset-builder-threads dataloader-type mid-level-dataset-surplus eod-mask-loss
    reset-position-ids create-attention-mask-in-dataloader no-create-attention-mask-in-dataloader fim-*
    vocab-file merge-file tokenizer-* tiktoken-* trust-remote-code sample-rate mask-prob short-seq-prob

    save save-* load load-* no-save-* no-load-* ckpt-* no-ckpt-* dist-ckpt-* use-dist-ckpt* async-save
    async-ckpt-* auto-detect-ckpt-format non-persistent-* use-persistent-ckpt-worker finetune
    pretrained-checkpoint use-tokenizer-model-from-checkpoint-args replication replication-* exit-*
    eval-* log-* no-log-* logging-level tensorboard-* wandb-* timing-log-* one-logger-* no-one-logger
    enable-one-logger app-tag-* profile profile-* use-pytorch-profiler pytorch-profiler-*
    record-memory-history memory-snapshot-path straggler-* disable-straggler-on-startup adlr-autoresume*
    inprocess-* rerun-mode error-injection-* enable-ft-package calc-ft-timeouts check-for-* no-check-for-*
    manual-gc manual-gc-* barrier-with-l1-time no-barrier-with-level-1-timing distributed-backend
    distributed-timeout-* flight-recorder-* rank local-rank use-mcore-models deprecated-use-mcore-models
    enable-experimental enable-msc enable-gloo-process-groups disable-gloo-process-groups
    ddp-average-in-collective consumed-* skipped-train-samples iteration model-type params-dtype
    inference-* max-tokens-to-oom rl-* grpo-* dino-* retro-* biencoder-* retriever-* indexer-* mamba-* muon-*
    img-h img-w patch-dim num-classes num-channels classes-fraction data-per-class-fraction head-lr-mult
    mask-type mask-factor iter-per-epoch vision-backbone-type vision-pretraining-type swin-backbone-type
    bert-binary-head bert-embedder-type

    fp8-amax-* fp8-margin fp8-interval moe-aux-loss-coeff moe-z-loss-coeff moe-input-jitter-eps
    moe-router-load-balancing-type moe-router-pre-softmax moe-router-score-function moe-router-dtype
    moe-router-topk-scaling-factor moe-router-enable-expert-bias moe-router-bias-update-rate
    moe-router-force-load-balancing moe-token-drop-policy moe-per-layer-logging mtp-loss-scaling-factor
    deepspeed deepspeed-activation-checkpointing no-pipeline-parallel transformer-pipeline-model-parallel-size

    master-addr master-port node-rank machine-rank rdzv-* max-restarts monitor-interval standalone tee
    redirects role no-python use-env module hostfile host launcher job-name output error time time-min
    partition account qos exclusive mem mem-per-* cpus-per-* constraint nodelist exclude reservation comment
    dependency requeue no-requeue signal open-mode mail-* export chdir wait wait-all-nodes label unbuffered
    kill-on-bad-exit jobid mpi cpu-bind overcommit container-* no-container-* mca bind-to map-by tag-output
    allow-run-as-root oversubscribe nv bind rm ipc network volume env shm-size ulimit
  usual:
    - [true, "masked-softmax-fusion bias-gelu-fusion bias-swiglu-fusion bias-dropout-fusion apply-rope-fusion
        gradient-accumulation-fusion gradient-reduce-div-fusion moe-grouped-gemm fp8-wgrad align-grad-reduce
        align-param-gather scatter-gather-tensors-in-pipeline async-tensor-model-parallel-allreduce
        tp-comm-bulk-* tp-comm-overlap-ag tp-comm-overlap-rs tp-comm-split-* pin-cpu-* pad-vocab-size
        clone-scatter-output-in-embedding torch-fsdp2-reshard-after-forward use-contiguous-buffers-in-*"]
    - [[true, false], overlap-p2p-comm]
    - [1, "recompute-num-layers checkpoint-num-layers
        ds-sequence-parallel-size batch-parallel-size *gtp-weight-remat-size *-num-weight-shards
        *-num-sequence-shards mlp-chunks-for-training"]
    - [bf16, moe-combine-bwd-dtype moe-dispatch-fwd-dtype]
    - [0, "vocab-extra-ids cpu-offloading-num-layers empty-unused-memory-level"]
    - [core_attn, recompute-modules]
    - [[fp32, torch.float32], main-grads-dtype main-params-dtype exp-avg-dtype exp-avg-sq-dtype]
    - [[delayed, tensorwise], fp8-recipe]
    - [[p2p, all_gather], cp-comm-type]
    - [nccl, tp-comm-bootstrap-backend]
    - [native, cross-entropy-fusion-impl]
    - [vanilla, softmax-type]
    - [no_shard, outer-dp-sharding-strategy]
    - [local, ddp-impl]
    - [none, cuda-graph-impl]
  inert: >-
    moe-upcycling-granularity num-layers-at-*-in-bf16 moe-layer-freq optimizer-offload-fraction topk zero-stage
    moe-router-topk expert-interval kv-lora-rank qk-pos-emb-head-dim qk-head-dim v-head-dim fp4-recipe
    activation-offload-fraction min-offloaded-tensor-size align-param-gather apply-rope-fusion async-strategy
    async-write-* attention-cp-layout batch-invariant-backend batch-invariant-collective csa-* dsa-* gdn-* gdp-*
    check-optimizer-step-success cuda-graph-warmup-steps disagg-* ft-num-warmup-iters kitchen-attention-backend
    kv-cache-management-mode layer-wise-param-layout linear-conv-* linear-cp-* linear-key-* linear-num-*
    linear-value-* lion-* logits-load-* logits-save-* megatron-fsdp-* mhc-* min-dynamic-context-parallel-size
    mlp-chunks-for-prefill moe-flex-dispatcher-backend moe-hybridep-* moe-paged-stash-* moe-router-qb-num-bins
    mtp-*-weight mtp-kd-* mup-* null-tokenizer-* offset-sampling-* output-projection-* persistent-workers
    pin-memory qk-clip-* refit-method rmsnorm-impl sft-* spiky-loss-factor strict-fsdp-dtensor-load
    triton-autotune-* use-gloo-process-groups use-mamba-mem-eff-path wide-residual-retention-*
    wide-residual-streamwise-*
  hints:
    train-iters: &length One step is replayed. For the whole run, add `campaign` and `steps`.
    train-samples: *length
    train-tokens: *length

nxd:
  harmless: >-
    seed compiler_flags compiler_cache_url aync_exec_max_inflight_requests async_exec_max_inflight_requests
    neuron_rt_exec_timeout neuron_experimental_compress_rg

    trainer.max_epochs trainer.max_time trainer.log_every_n_steps trainer.val_check_interval
    trainer.check_val_every_n_epoch trainer.num_sanity_val_steps trainer.limit_*_batches
    trainer.gradient_clip_val trainer.sequential_move_factor trainer.logger trainer.enable_*

    exp_manager.name exp_manager.log_* exp_manager.create_* exp_manager.*_dir exp_manager.resume_*
    exp_manager.*_xser exp_manager.save_bf16 exp_manager.async_checkpointing exp_manager.*_logger_kwargs.*
    exp_manager.enable_recovery_time_instrumentation *_callback_params.monitor *_callback_params.mode
    *_callback_params.save_* *_callback_params.filename *_callback_params.model_parallel_size
    *_callback_params.use_master_weights_in_ckpt *_callback_params.train_time_interval

    data.*_dir data.data_prefix* data.data_impl data.splits_string data.skip_warmup data.num_workers
    data.dataloader_type data.reset_position_ids data.eod_mask_loss data.validation_drop_last
    data.no_seqlen_plus_one_input_tokens data.pad_samples_to_global_batch_size data.dev_choose_samples
    *.tokenizer.library *.tokenizer.type *.tokenizer.model *.tokenizer.*_file *.tokenizer.delimiter
    *.tokenizer.sentencepiece_legacy *.tokenizer.use_fast

    model.model_config model.max_position_embeddings model.qkv_linear model.fuse_qkv model.rope_theta
    model.rotary_* model.use_cpu_initialization model.init_method_std model.use_scaled_init_method
    model.*dropout model.apply_query_key_layer_scaling model.layernorm_epsilon model.persist_layer_norm
    model.do_layer_norm_weight_decay model.transpose_nki_inputs model.weight_init_only model.optim.lr
    model.optim.weight_decay model.optim.capturable model.optim.betas model.optim.eps *.sched.name
    *.sched.*_steps *.sched.*_ratio *.sched.min_lr model.moe.routing_algorithm model.moe.router_*
    model.moe.sinkhorn_* model.moe.output_router_logits model.moe.normalize_top_k_affinities

    precision.master_weights precision.fp32_grad_acc precision.xla_use_bf16 precision.xla_downcast_bf16
    precision.neuron_rt_stochastic_rounding_en
  usual:
    - [[adamw, adamw_fp32OptState, adam], model.optim.name]
    - [CoreAttention, model.activations_checkpoint_recompute]
    - [pre_ln, model.transformer_block_type]
    - [bf16, precision.parallel_layers_reduce_dtype]
    - [1, distributed_strategy.token_shuffle_group_size model.moe.frequency model.moe.num_experts]
    - [true, model.fusions.softmax model.moe.glu_mlp]
    - [false, data.reset_attention_mask precision.fp32_grads_cc]
  hints:
    trainer.max_steps: *length
    exp_manager.checkpoint_callback_params.every_n_train_steps:
      "Checkpoints count in a `campaign`: give the job a `checkpoint`."
    distributed_strategy.kv_replicator: KV heads are copied as far as tp needs.
