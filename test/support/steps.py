"""The tracker's steps one at a time, so that both backends' can be held to the same truth."""

import numpy as np

from featmatch_ros.runtime.driver.memory import DeviceArray
from featmatch_ros.tracking.config import TrackerConfig
from featmatch_ros.tracking.cpu.locate import Located, locate
from featmatch_ros.tracking.cpu.reject import reject
from featmatch_ros.tracking.cpu.seed import Seeds, seed
from featmatch_ros.tracking.cuda import structs
from featmatch_ros.tracking.cuda.pictures import PicturePool
from featmatch_ros.tracking.cuda.program import TrackingKernels
from featmatch_ros.tracking.cuda.requests import rotation_members
from featmatch_ros.tracking.spacing import cell_side, seed_spacing
from featmatch_ros.tracking.state import Picture

CONFIG = TrackerConfig()


class CpuSteps:
    def locate(self, before, after, points, hints):
        return locate(Picture(before), Picture(after), points, hints, False, CONFIG)

    def reject(self, motion, camera, threshold):
        return reject(motion, camera, threshold, CONFIG)

    def seed(self, frame, matches, movers, budget):
        return seed(frame, frame.tracks.points, matches, movers, budget, CONFIG.seeding)


class KernelSteps:
    """Writes the requests that, in a launch, the kernels between the steps write."""

    def __init__(self, device):
        self._device = device
        self._kernels = TrackingKernels(device, CONFIG)
        self._pictures = PicturePool(device, self._kernels)
        self._held = []

    def _run(self, step, request, result_type, rows, **values):
        on_host = np.zeros((), request.dtype)
        for name, array in rows.items():
            on_host[name][: len(array)] = array
        for name, value in values.items():
            on_host[name] = value
        self._device.enter()
        self._device.write(request, on_host)
        result = self._device.arena.pinned((), result_type)
        step(DeviceArray.of_pinned(result))
        self._device.wait()
        return result.copy()

    def _picture(self, grey):
        self._device.enter()
        picture = self._pictures.picture(grey)
        self._held = [*self._held[-3:], (picture, picture.grey)]
        return picture.members

    def locate(self, before, after, points, hints):
        kernels, count = self._kernels, len(points)
        result = self._run(
            kernels.locate,
            kernels.locate_request,
            structs.LOCATED,
            hints._asdict() | {"points": points, "warps": np.broadcast_to(hints.warps, (count, 2, 2))},
            before=self._picture(before),
            after=self._picture(after),
            count=count,
            match_count=len(hints.starts),
        )
        return Located(result["points"][:count], result["found"][:count] > 0, result["in_view"][:count] > 0)

    def reject(self, motion, camera, threshold):
        kernels, count, history = self._kernels, len(motion.now), motion.history
        rows = {
            "now": motion.now,
            "before": history[:, 0],
            "earlier": history[:, 1],
            "oldest": history[:, -1],
        }
        rows |= {"depths": motion.depths, "ages": motion.ages}
        rows["magnifications"] = camera.magnification(motion.now / camera.focal_length)
        values = {"count": count, "threshold": threshold, "focal": camera.focal_length}
        values |= rotation_members(motion.rotation)
        return (
            self._run(kernels.reject, kernels.motion, structs.VERDICTS, rows, **values)["passed"][:count] > 0
        )

    def seed(self, frame, matches, movers, budget):
        kernels, view, tracks = self._kernels, frame.view, frame.tracks.points
        rows = {"tracks": tracks, "keypoints": matches.keypoints1, "movers": movers}
        rows |= {"starts": matches.points0, "matched": matches.matches[:, 1], "scores": matches.scores}
        result = self._run(
            kernels.seed,
            kernels.seed_request,
            structs.SEEDS,
            rows,
            image=self._picture(frame.grey),
            mask=0 if view.mask is None else self._picture(view.mask)[0],
            track_count=len(tracks),
            keypoint_count=len(matches.keypoints1),
            match_count=len(matches),
            mover_count=len(movers),
            budget=budget,
            cell=cell_side(view.size, budget),
            spacing=seed_spacing(view.size, budget, CONFIG.seeding),
        )
        return Seeds(result["kept"][: len(tracks)].nonzero()[0][:budget], result["points"][: result["count"]])
