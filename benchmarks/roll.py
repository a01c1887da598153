"""Correct matches at every 15 degrees of roll, as a share of SIFT's with as many keypoints."""

from functools import partial

import cv2
import numpy as np

from benchmarks.accuracy import Method, lightglue_matches, sift_matches, transfer_px
from benchmarks.truth import GOOD_PX, Sequence, data_parser, read_grey
from featmatch_ros import Matcher

ROLLS = range(0, 360, 15)


def correct_matches(method: Method, image: np.ndarray, degrees: float) -> int:
    """Between an image and the same one turned about its centre, with black corners."""
    height, width = image.shape
    turn = cv2.getRotationMatrix2D(((width - 1) / 2, (height - 1) / 2), degrees, 1)
    a, b = method(image, cv2.warpAffine(image, turn, (width, height)))
    return int((transfer_px(np.vstack([turn, (0, 0, 1)]), a, b) < GOOD_PX).sum()) if len(a) else 0


def main() -> None:
    """Print a row for each photo."""
    parser = data_parser(__doc__)
    parser.add_argument("--preset", default="quality")
    args = parser.parse_args()
    photos = {path.parent.name: read_grey(path) for path in sorted(args.data.glob("homography/*/img1.png"))}
    photos["euroc_MH_01"] = Sequence(args.data / "sequences/euroc_MH_01").image(0)
    print(f"| Photo | Least | {' | '.join(f'{roll}°' for roll in ROLLS)} |\n{'|---' * (len(ROLLS) + 2)}|")
    with Matcher(model="builtin", preset=args.preset) as matcher:
        ours, sift = partial(lightglue_matches, matcher), sift_matches(matcher.settings.max_keypoints)
        for name, photo in photos.items():
            shares = [correct_matches(ours, photo, r) / correct_matches(sift, photo, r) for r in ROLLS]
            print(f"| {name} | {' | '.join(f'{s:.2f}' for s in [min(shares), *shares])} |", flush=True)


if __name__ == "__main__":
    main()
