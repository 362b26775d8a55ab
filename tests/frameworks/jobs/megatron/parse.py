import megatron.training.arguments as arguments

arguments.get_device_arch_version = lambda: 9


def parse():
    args = arguments.validate_args(arguments.parse_args())
    assert args.global_batch_size == 32
    return {"mp_degree": args.tensor_model_parallel_size,
            "pp_degree": args.pipeline_model_parallel_size,
            "vpp_degree": args.virtual_pipeline_model_parallel_size or 1,
            "micro_batch_size": args.micro_batch_size,
            "use_recompute": args.recompute_granularity is not None}
