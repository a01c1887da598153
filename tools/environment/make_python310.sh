#!/usr/bin/env bash
# make_python310.sh ROOT: Python 3.10 as on Ubuntu 22.04, with this package and Rerun but no ROS, for the tests.
. "$(dirname "$0")/common.sh"
checkout=$here/../..

make_venv 3.10
# Ubuntu 22.04's versions come first, so that pip keeps or replaces them as it does on a robot.
"$venv/bin/pip" -q install numpy==1.21.5 opencv-python-headless==4.5.4.60 pillow==9.0.1 beautifulsoup4==4.10.0 \
  platformdirs==2.5.1
"$venv/bin/pip" -q install -c "$here/python310.txt" -r "$checkout/requirements.txt" "numpy==1.*"
"$venv/bin/pip" -q install -c "$here/python310.txt" -e "$checkout[rerun]" pytest uv
echo "export VIRTUAL_ENV=\"$venv\" PATH=\"$venv/bin:\$PATH\"" >"$root/env.sh"
