"""The two things that Lightning tells no callback, so that the stack must show them: that it shards a sampler, and
that it refuses a Loader. All else is in `_lightning`.
"""

from types import FrameType

from imagedata._call_stack import find_caller, module_of
from imagedata._errors import ArgumentTypeError

_MODULES = ("lightning.", "lightning_fabric.", "pytorch_lightning.")

# The functions that refuse all but a DataLoader without saying what to do.
_REMEDIES = {
    "_get_dataloader_init_args_and_kwargs": (
        "overfit_batches rebuilds a DataLoader, and a Loader is none. Pass limit_train_batches= and "
        "limit_val_batches= to the Trainer instead, and shuffle=False to the Loader."
    ),
    "Fabric._validate_setup_dataloaders": (
        "a Loader needs no setup_dataloaders. Pass it distributed=True, and move each batch with fabric.to_device."
    ),
}


def is_sharding() -> bool:
    """Whether the calling sampler's indices are being shared out by Lightning."""
    return find_caller(_MODULES, "_DatasetSamplerWrapper") is not None


def explain_refusal(asker: FrameType) -> None:
    """Raise an error with a remedy if Lightning, which is asking for a Loader's class, is about to refuse it."""
    function = asker.f_code.co_qualname.partition(".<locals>")[0]
    if function in _REMEDIES and module_of(asker).startswith(_MODULES):
        raise ArgumentTypeError(_REMEDIES[function])
