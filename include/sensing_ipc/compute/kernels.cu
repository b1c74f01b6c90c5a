#include "sensing_ipc/compute/kernels.cuh"
