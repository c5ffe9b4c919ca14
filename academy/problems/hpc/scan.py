"""The exclusive prefix sum in one pass, with its look-back also tried on its own."""

import numpy as np

from academy.problems.base import Arguments, Buffer, Case
from academy.problems.tensorcraft.block_scan import BlockScan
from academy.simulator.records import Report

#: Blocks that start in order find a finished neighbour, which tests little. So the wrapper also
#: calls `look_back` itself, with one element for each tile, stepping through the tiles like this.
_STRIDES = {
    "look_back alone, with the last tile first": -1,
    "look_back alone, with the tiles out of order": 37,
}
_REVERSED, _SCATTERED = _STRIDES

_WRAPPER = """
__global__ void academy_rehearsal(const int* academy_totals, int* academy_sums, int academy_n,
                                  unsigned long long* academy_board, int academy_stride) {
    const int academy_tile = (blockIdx.x + 1) * (academy_n + academy_stride) % academy_n;
    const int academy_sum =
        hpc::look_back(academy_board, academy_tile, academy_totals[academy_tile]);
    if (threadIdx.x == academy_tile % 32) academy_sums[academy_tile] = academy_sum;
}

ACADEMY_EXPORT academy_entry(const int* academy_input, int* academy_output, int academy_n,
                             unsigned long long* academy_workspace, int academy_stride,
                             cudaStream_t academy_stream) {
    void (*academy_function)(const int*, int*, int, unsigned long long*, cudaStream_t) =
        &hpc::exclusive_scan;
    return academy_guarded([&] {
        if (academy_stride == 0) {
#ifndef ACADEMY_CLEARS_ITS_OWN_WORKSPACE
            // Left to the answer, a board that is half cleared would go unseen on the simulator.
            cudaMemsetAsync(academy_workspace, 0, (academy_n / 256 + 2) * 8, academy_stream);
#endif
            academy_function(academy_input, academy_output, academy_n, academy_workspace,
                             academy_stream);
        } else {
            academy_rehearsal<<<academy_n, 32, 0, academy_stream>>>(
                academy_input, academy_output, academy_n, academy_workspace, academy_stride);
        }
    });
}
"""

_CUB = """
#include <cub/device/device_scan.cuh>

#include "cuda_academy/cuda_academy.hpp"

#define ACADEMY_CLEARS_ITS_OWN_WORKSPACE

namespace hpc {
__device__ int look_back(unsigned long long*, int, int) { return 0; }

void exclusive_scan(const int* input, int* output, int n, unsigned long long* workspace,
                    cudaStream_t stream) {
  size_t bytes = (n / 256 + 2) * sizeof(*workspace);
  CUDA_CHECK(cub::DeviceScan::ExclusiveSum(workspace, bytes, input, output, n, stream));
}
}
"""


def _rehearsal(tiles: int, variant: str) -> Case:
    """Few enough tiles for the smallest card to run them all at once, and no multiple of 37."""
    return Case({"n": tiles}, variant=variant)


class Scan(BlockScan):
    name = "scan"
    signature = """namespace hpc {
__device__ int look_back(unsigned long long* board, int tile, int total);
void exclusive_scan(const int* input, int* output, int n, unsigned long long* workspace,
                    cudaStream_t stream);
}"""
    wrapper = _WRAPPER
    baseline_name = "CUB"
    baseline_source = _CUB

    debug_cases = (_rehearsal(35, _SCATTERED), *BlockScan.debug_cases)
    cases = (
        *(_rehearsal(tiles, _REVERSED) for tiles in (1, 2, 5, 33, 70)),
        *(_rehearsal(tiles, _SCATTERED) for tiles in (20, 150)),
        *BlockScan.cases,
    )
    budget_case = Case({"n": 1 << 19})

    def arguments(self, case: Case, rng: np.random.Generator) -> Arguments:
        n, stride = case.sizes["n"], _STRIDES.get(case.variant, 0)
        workspace = np.zeros(n if stride else n // 256 + 2, np.uint64)
        return {
            **super().arguments(case, rng),
            "n": np.int32(n),
            "workspace": Buffer(workspace, "inout"),
            "stride": np.int32(stride),
        }

    def review(self, case: Case, report: Report) -> str | None:
        """A board with only totals, or only prefixes, gives right sums too, but far too slowly."""
        tiles = case.sizes["n"]
        if case.variant != _REVERSED or tiles < 32:
            return None
        counters = report.launches[0].counters
        posted = counters["global_store_bytes"] + counters["global_atomic_bytes"] - 4 * tiles
        if posted > 1.25 * 8 * tiles:
            return None
        return (
            "the sums are right, but each tile posts only once. Post the total before waiting, or "
            "the tiles form a chain. Post the prefix afterwards, or each walks back to tile 0."
        )
