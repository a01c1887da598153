"""The files of `kernels/` as one program, and the launches that make up each step."""

from pathlib import Path

from featmatch_ros.runtime.driver.compiler import Program
from featmatch_ros.runtime.driver.device import Device
from featmatch_ros.runtime.driver.kernel import blocks, load_kernels
from featmatch_ros.runtime.driver.memory import DeviceArray, Shape
from featmatch_ros.runtime.gpu import kernels
from featmatch_ros.runtime.gpu.upload import gather_grey
from featmatch_ros.sensors.device_image import DeviceImage
from featmatch_ros.tracking.config import TrackerConfig
from featmatch_ros.tracking.cuda import structs
from featmatch_ros.tracking.cuda.requests import kernel_macros
from featmatch_ros.tracking.emitter import patch_layout
from featmatch_ros.tracking.state import HISTORY

LOCATE_THREADS = 128
BLOCK_THREADS = 256  # in the other steps
WIDE_THREADS = 1024  # between the steps
BLOCKS_PER_SM = 4  # of BLOCK_THREADS, in a grid whose blocks take items in turn
POINT_BLOCKS = 512  # at least; points differ in cost, so a small GPU does better with a block for each


def tracking_program(config: TrackerConfig) -> Program:
    """Every kernel of the tracker. The `config` reaches them as macros."""
    paths = [
        *sorted(Path(__file__).parent.glob("kernels/*.cu*")),
        *(Path(kernels.__file__).with_name(name) for name in ("types.cuh", "image.cu")),
    ]
    sizes: dict[str, float] = {
        "CAPACITY": structs.CAPACITY,
        "MAX_CORNERS": structs.MAX_CORNERS,
        "HISTORY": HISTORY,
        "LENS_COEFFICIENTS": structs.LENS_COEFFICIENTS,
        **{f"WAY_{way.name}": way.value for way in structs.Way},
        **{f"RESIDENT_{each.name}": each.value for each in structs.Resident},
        "LOCATE_THREADS": LOCATE_THREADS,
        "BLOCK_THREADS": BLOCK_THREADS,
        "WIDE_THREADS": WIDE_THREADS,
    }
    files = {path.name: path.read_text(encoding="utf-8") for path in paths}
    return Program(files, kernel_macros(config) | sizes, structs.BY_NAME, approximates=True)


class TrackingKernels:
    """Queues kernels on the device's stream. Each step has one request, in device memory."""

    def __init__(self, device: Device, config: TrackerConfig) -> None:
        self._kernels = load_kernels(device, tracking_program(config))
        self._blocks = BLOCKS_PER_SM * device.multiprocessors
        self._levels = config.flow.levels
        self.emitter = config.emitter
        self._first_try = device.arena.empty((), structs.FIRST_TRY)
        self._unrefined = device.arena.empty((), structs.LOCATED)
        self._findings = device.arena.empty((), structs.FINDINGS)
        self._seeding = device.arena.empty((), structs.SEEDING)
        self.locate_request = device.arena.empty((), structs.LOCATE_REQUEST)
        self.motion = device.arena.empty((), structs.MOTION)
        self.seed_request = device.arena.empty((), structs.SEED_REQUEST)

    def launch_wide(self, name: str, blocks: int = 1, /, **arguments: DeviceArray | int) -> None:
        """One of the kernels that run between the steps."""
        self._kernels[name]((blocks, 1), WIDE_THREADS, **arguments)

    def _launch(self, name: str, blocks: int = 1, /, **arguments: DeviceArray | int) -> None:
        self._kernels[name]((blocks, 1), BLOCK_THREADS, **arguments)

    def launch_by_point(self, name: str, /, **arguments: DeviceArray) -> None:
        """One of the kernels whose blocks take a point each."""
        grid = max(self._blocks * BLOCK_THREADS // LOCATE_THREADS, POINT_BLOCKS)
        self._kernels[name]((grid, 1), LOCATE_THREADS, **arguments)

    def _level_shapes(self, shape: Shape) -> list[tuple[int, int]]:
        return [(blocks(shape[0], 1 << n), blocks(shape[1], 1 << n)) for n in range(self._levels + 1)]

    def pyramid_size(self, shape: Shape) -> int:
        """The bytes of an image of this shape, and of the levels that follow it."""
        return sum(height * width for height, width in self._level_shapes(shape))

    def gather_grey(self, image: DeviceImage, grey: DeviceArray) -> None:
        """From an image that the device `can_read` to uint8 [H, W]. Not in a capture."""
        gather_grey(self._kernels, image, grey)

    def build_pyramid(self, pyramid: DeviceArray, shape: Shape) -> None:
        """From the image at its start."""
        for height, width in self._level_shapes(shape)[:-1]:
            grid = min(blocks(height * width, 4 * BLOCK_THREADS), 2 * self._blocks)
            self._launch("halve_image", grid, pixels=pyramid, width=width, height=height)
            pyramid = pyramid.starting_at(height * width)

    def count_dots(self, image: DeviceArray, looks: DeviceArray) -> None:
        """From an image [H, W] to what `count_dots` of dots.cu describes."""
        (height, width), (step, side) = image.shape, patch_layout(image.shape, self.emitter)
        sizes = {"width": width, "height": height, "step": step, "side": side}
        self.launch_wide("count_dots", looks.shape[0], pixels=image, **sizes, looks=looks)

    def _align(self, result: DeviceArray) -> dict[str, DeviceArray]:
        """The first try at `locate_request`, into a `Located`. Gives what a later kernel needs of it."""
        given = {"request": self.locate_request, "first": self._first_try}
        self.launch_by_point("predict_points", **given)
        self.launch_by_point("align_points", **given, result=result)
        return given

    def locate(self, result: DeviceArray) -> None:
        """From `locate_request` to a `Located`."""
        self.launch_by_point("retry_points", **self._align(result), result=result)

    def refine(self, refining: DeviceArray, request: DeviceArray, points: DeviceArray) -> None:
        """From a `RefineRequest` to the matches' `points`. It overwrites `locate_request`."""
        self.launch_wide("begin_matches", on_host=request, refining=refining, locate=self.locate_request)
        self.launch_by_point(
            "finish_matches", **self._align(self._unrefined), refining=refining, points=points
        )

    def reject(self, result: DeviceArray) -> None:
        """From `motion` to `VERDICTS`."""
        given = {"motion": self.motion, "findings": self._findings, "passed": result.field("passed")}
        self._launch("reject_tracks", structs.TESTS, **given, joins=False)
        self._launch("reject_tracks", **given, joins=True)

    def seed(self, result: DeviceArray) -> None:
        """From `seed_request` to `Seeds`."""
        given = {"request": self.seed_request, "seeding": self._seeding}
        self._launch("thin_tracks", self._blocks, **given)
        self._launch("plan_seeds", **given)
        self._launch("find_corners", self._blocks, **given)
        self._launch("list_candidates", self._blocks, **given)
        self._launch("count_neighbours", self._blocks, **given)
        self._launch("rank_candidates", self._blocks, seeding=self._seeding)
        self._launch("choose_seeds", **given, result=result)
