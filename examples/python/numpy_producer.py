"""Publishes a moving gradient, drawn by NumPy straight into shared memory.

python numpy_producer.py front
"""

import argparse
import itertools
import time

import numpy as np

import sensing_ipc as si

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("stream")
parser.add_argument("--frames", type=int, help="stop after so many")
arguments = parser.parse_args()

ramp = np.arange(640).astype(np.uint8)[:, None]

with si.Publisher(arguments.stream, si.image("rgb8", 640, 480), memory="host") as camera:
    camera.wait_for_subscribers()
    for number in itertools.islice(itertools.count(), arguments.frames):
        loan = camera.loan()
        np.asarray(loan)[:] = ramp + np.uint8(number % 256)
        loan.publish()
        time.sleep(1 / 30)
