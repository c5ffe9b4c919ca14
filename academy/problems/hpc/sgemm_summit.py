"""Module 01's SGEMM, with the shapes that show a kernel tuned for one size alone."""

from academy.problems.base import forwarding_wrapper
from academy.problems.gemm import Sgemm
from academy.problems.hpc._matmul import AFTER_OPERANDS, BENCH_CASES, product


class SgemmSummit(Sgemm):
    name = "sgemm-summit"
    signature = """namespace hpc {
void sgemm(const float* a, const float* b, float* c, int m, int n, int k,
           float alpha, float beta, cudaStream_t stream);
}"""
    wrapper = forwarding_wrapper("hpc::sgemm", *["const float*"] * 2, *AFTER_OPERANDS)

    # Few tiles and a long k invite a split along k: aligned and ragged, with each special beta.
    cases = (*Sgemm.cases, product(36, 132, 520), product(5, 8, 300, beta=0))
    full_cases = (product(4096, 4096, 4096), product(1531, 1029, 2051))
    bench_cases = BENCH_CASES
