"""What a launch on the GPU has found, copied from pinned memory."""

from featmatch_ros.tracking.backend import Completed, Stereo
from featmatch_ros.tracking.cuda.graph import LaunchGraph
from featmatch_ros.tracking.cuda.requests import tracks_in
from featmatch_ros.tracking.keyframe import Overlap
from featmatch_ros.tracking.state import NO_TRACKS, Followed


class CudaOutcome:
    """An `Outcome`. Making one waits for the followed tracks, and the GPU meanwhile goes on with the rest."""

    def __init__(self, graph: LaunchGraph, is_stereo: bool) -> None:
        self._graph = graph
        self._is_stereo = is_stereo
        self._completed: Completed | None = None
        words, counts = graph.words, graph.wait_for_followed()
        moving = tracks_in(words["movers"], counts.movers) if counts.movers else NO_TRACKS
        self.located = counts.located
        self.followed = Followed(tracks_in(words["followed"], counts.passed), counts.in_view, moving)

    @property
    def completed(self) -> Completed:
        """The first reading waits, and must come before the graph's next launch."""
        if self._completed is None:
            graph, counts, stereo = self._graph, self._graph.wait(), None
            if self._is_stereo:
                stereo = Stereo(
                    graph.result["has_right"][: counts.tracks].astype(bool),
                    tracks_in(graph.words["right"], counts.right),
                    graph.result["candidates"][: counts.tracks].copy(),
                )
            tracks = tracks_in(graph.words["tracks"], counts.tracks)
            overlap = Overlap(counts.shared, counts.travelled)
            self._completed = Completed(tracks, counts.seeds, overlap, stereo)
        return self._completed
