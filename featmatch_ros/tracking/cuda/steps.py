"""The tracker's steps on the GPU: each fills in a request, and launches one CUDA graph."""

import numpy as np

from featmatch_ros.geometry.camera import Camera
from featmatch_ros.matching.matches import Matches
from featmatch_ros.tracking.cpu.locate import Guide, Located
from featmatch_ros.tracking.cpu.seed import Seeds, cell_side, seed_spacing
from featmatch_ros.tracking.cpu.steps import Steps
from featmatch_ros.tracking.cuda.graphs import TrackingGraphs
from featmatch_ros.tracking.cuda.requests import ORACLE, rotation_members
from featmatch_ros.tracking.cuda.structs import CAPACITY
from featmatch_ros.tracking.state import Motion, Picture, TrackedFrame


class CudaSteps(Steps):
    """Works on the images that the extractor has left on the device."""

    def __init__(self, graphs: TrackingGraphs) -> None:
        self._graphs = graphs

    def locate(
        self, before: Picture, after: Picture, points: np.ndarray, guide: Guide, check_edges: bool
    ) -> Located:
        graph, count = self._graphs.locate, len(points)
        graph.fill(points=points, origins=guide.origins, starts=guide.starts, ends=guide.ends)
        graph.request["warps"][:count] = guide.warps
        graph.run(
            before=self._graphs.picture("before", *before),
            after=self._graphs.picture("after", *after),
            count=count,
            match_count=len(guide.starts),
            check_edges=check_edges,
        )
        result = graph.result
        return Located(
            result["points"][:count].copy(), result["found"][:count] > 0, result["in_view"][:count] > 0
        )

    def reject(self, motion: Motion, camera: Camera | None, threshold: float) -> np.ndarray:
        graph, count = self._graphs.reject, len(motion.now)
        history, focal = motion.history, camera.focal_length if camera else 0.0
        graph.fill(now=motion.now, before=history[:, 0], earlier=history[:, 1], oldest=history[:, -1])
        graph.fill(depths=motion.depths, ages=motion.ages)
        if camera:
            graph.fill(magnifications=camera.magnification(motion.now / focal))
        rotation = rotation_members(motion.rotation if camera else None)
        graph.run(count=count, threshold=threshold, focal=focal, **rotation)
        return np.asarray(graph.result["passed"][:count] > 0)

    def seed(self, frame: TrackedFrame, matches: Matches, movers: np.ndarray, budget: int) -> Seeds:
        graph, view = self._graphs.seed, frame.view
        tracks, movers = frame.tracks.points[:CAPACITY], movers[-CAPACITY:]  # recovery may bring more
        graph.fill(tracks=tracks, keypoints=matches.keypoints1, movers=movers)
        graph.fill(starts=matches.points0, matched=matches.matches[:, 1], scores=matches.scores)
        graph.run(
            image=self._graphs.picture("after", *frame.picture),
            mask=self._graphs.mask(view.mask, view.slot),
            half_size=self._graphs.half_size(frame.grey),
            track_count=len(tracks),
            keypoint_count=len(matches.keypoints1),
            match_count=len(matches),
            mover_count=len(movers),
            budget=budget,
            cell=cell_side(view.size, budget),
            spacing=seed_spacing(view.size, budget, ORACLE.seeding),
        )
        result = graph.result
        kept = result["kept"][: len(tracks)].nonzero()[0][:budget]
        return Seeds(kept, result["points"][: result["count"]].copy())
