"""Compiles the CPU's steps before their first frame."""

from featmatch_ros.compiled import native
from featmatch_ros.tracking.cpu import align, crowding, dots, flow, predict, refine


def build_steps() -> None:
    """The first time on a machine this takes ten seconds, and from then on half a second in each process."""
    of_images = predict.predict_all, align.align_all, refine.polish_all, flow.fit_level, dots.count_dots
    for step in (*of_images, crowding.count_others, crowding.accept_in_turn, crowding.count_companions):
        native(step)
