"""Module 01's product of halves, with the shapes that show a kernel tuned for one size alone."""

from academy.problems.base import forwarding_wrapper
from academy.problems.gemm import Hgemm
from academy.problems.hpc._matmul import AFTER_OPERANDS, BENCH_CASES, product


class GemmMma(Hgemm):
    name = "gemm-mma"
    signature = """namespace hpc {
void hgemm(const half* a, const half* b, float* c, int m, int n, int k,
           float alpha, float beta, cudaStream_t stream);
}"""
    wrapper = forwarding_wrapper("hpc::hgemm", *["const __half*"] * 2, *AFTER_OPERANDS)

    cases = (
        *Hgemm.cases,
        # Aligned, and longer than a ring of five stages of 64.
        product(72, 136, 392),
        # More tiles than the simulated card has multiprocessors, for answers that save their
        # largest tile for that. The rows are no whole number of bands of tiles.
        product(1153, 1288, 136),
    )
    full_cases = (product(4096, 4096, 4096), product(1531, 2053, 1027))
    bench_cases = BENCH_CASES
