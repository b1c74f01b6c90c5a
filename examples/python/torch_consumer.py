"""Feeds a camera of any format, in either memory, to a PyTorch model until the stream ends.

python torch_consumer.py front
"""

import sys

import torch

import sensing_ipc as si

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)

on_gpu = torch.cuda.is_available()
device = "cuda" if on_gpu else "cpu"
model = torch.nn.Sequential(torch.nn.Conv2d(3, 8, 3), torch.nn.AdaptiveAvgPool2d(1)).to(device)
batch = torch.empty(1, 3, 224, 224, device=device)

# Naming the stream is optional. It makes each release cheaper, and `convert` asynchronous.
stream = torch.cuda.current_stream() if on_gpu else None
memory = "cuda" if on_gpu else "host"

with si.Subscriber(sys.argv[1], memory=memory, stream=stream, reconnect=False) as camera:
    for frame in camera:
        si.convert(frame, mean=MEAN, std=STD, out=batch[0])
        with torch.inference_mode():
            print(f"frame {frame.sequence}: class {model(batch).argmax().item()}")
