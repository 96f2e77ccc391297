"""What torchdata's StatefulDataLoader needs of a sampler.

It loads a sampler's state only when the next pass begins, and so after the user's ``set_epoch`` for that pass. If the
state is of a finished pass, it then drops one iterator and makes another. Only the loader on the stack tells which.
"""

from imagedata._call_stack import find_caller
from imagedata._sampling import Cursor, Schedule


def follow_loading(schedule: Schedule, stated_epoch: int | None) -> bool:
    """If torchdata has just loaded a state from an epoch's end, move on to the epoch that comes next.

    Returns whether the sampler's next iterator must be empty. `stated_epoch` is what the user has asked for.
    """
    if (loader := find_caller("torchdata.", "StatefulDataLoader")) is None:
        return False
    epoch = schedule.cursor.epoch
    if (loader.next_iter_state or {}).get("_iterator_finished"):
        schedule.start_at(Cursor(epoch + 1 if stated_epoch is None else stated_epoch))
        return True
    if schedule.count_steps_left():
        return False
    if (
        stated_epoch is None or stated_epoch == epoch
    ):  # the user's loop first asks for the rest, which is nothing
        schedule.start_at(Cursor(epoch + 1))
        return True
    schedule.start_at(Cursor(stated_epoch))
    return False
