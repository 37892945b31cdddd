"""Which of PEFT's options leave an adapter a plain update of its base. Any other that is set is refused by name."""

from ..support.config import Config
from ..support.errors import InputError

_APPLIED = "peft_type r init_r lora_alpha alpha rank_pattern alpha_pattern use_rslora enable_lora fan_in_fan_out"
# The tensors themselves show these, and each tensor is used or refused.
_SHOWN_BY_TENSORS = """target_modules exclude_modules layers_to_transform layers_pattern modules_to_save bias lora_bias
    use_dora trainable_token_indices token_indices ensure_weight_tying decompose_both decompose_factor
    use_effective_conv2d"""
# Whether an initialisation changes the base is decided by init_lora_weights alone.
_ONLY_FOR_TRAINING = """init_lora_weights init_weights loftq_config eva_config corda_config astra_config lora_ga_config
    lora_dropout rank_dropout rank_dropout_scale module_dropout velora_config qalora_group_size megatron_config
    megatron_core lora_dtype lorap_lr_ratio lorap_emb_lr target_r tinit tfinal deltaT beta1 beta2 orth_reg_weight
    total_step"""
_DESCRIPTIVE = """base_model_name_or_path revision task_type auto_mapping peft_version inference_mode runtime_config
    merge_weights transformers_version model_type _name_or_path unsloth_training_method"""
KNOWN_OPTIONS = frozenset(" ".join((_APPLIED, _SHOWN_BY_TENSORS, _ONLY_FOR_TRAINING, _DESCRIPTIVE)).split())

_PLAIN_INITIALISATIONS = ("gaussian", "eva", "orthogonal", "nora", "mica")
MERGING = "Call PEFT's merge_and_unload() on the trained model, save that, and give it to `webpack-lora build --base`."
CONVERSION = (
    "Save the adapter once before training, with init_lora_weights set to True. "
    "After training, give that folder to save_pretrained as path_initial_model_for_weight_conversion.\n"
    f"Or: {MERGING}"
)
# These change the base in a way that its own weights determine.
_RECOVERABLE_INITIALISATIONS = ("pissa", "olora")
# These change it in a way that they do not. Each has its cause, and the remedy.
_UNRECOVERABLE_INITIALISATIONS = {
    "pissa_niter": ("by a random SVD that cannot be repeated", CONVERSION),
    **dict.fromkeys(("corda", "astra", "lora_ga"), ("in a way that depends on its data", CONVERSION)),
    "loftq": (
        "by quantising it",
        "If you saved the base that LoftQ made as floats, name it with --base, and set init_lora_weights to true.\n"
        f"Or: {MERGING}",
    ),
}


def check_method(config: Config) -> None:
    config.require_one_of("peft_type", "LORA", "ADALORA", "LOKR", "LOHA", "TRAINABLE_TOKENS")


def checked_options(config: Config) -> Config:
    check_method(config)
    for key in sorted(config.data.keys() - KNOWN_OPTIONS):
        if config.data[key] and str(config.data[key]).lower() not in ("false", "0"):
            config.unsupported(key)
    start = str(config.data.get("init_lora_weights"))
    for method, (how, remedy) in _UNRECOVERABLE_INITIALISATIONS.items():
        if start.lower().startswith(method):
            raise InputError(
                f"{config.label} sets init_lora_weights to {start}: training changed the base {how}, "
                f"so B @ A alone is wrong.\n{remedy}"
            )
    if start.lower() not in (*_PLAIN_INITIALISATIONS, *_RECOVERABLE_INITIALISATIONS):
        config.require_one_of("init_lora_weights", True, False)
    return config


def changes_the_base(initialisation: str) -> bool:
    return initialisation.lower().startswith((*_RECOVERABLE_INITIALISATIONS, *_UNRECOVERABLE_INITIALISATIONS))


def recoverable_initialisation(config: Config | None) -> str | None:
    start = str(config.data.get("init_lora_weights")).lower() if config else None
    return start if start in _RECOVERABLE_INITIALISATIONS else None
