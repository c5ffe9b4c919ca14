from pathlib import Path

from academy.course import include_dir, load_course
from academy.grading.includes import forbidden_headers, included_files

TOOLKIT = Path("/opt/cuda/include")
THRUST = [TOOLKIT / "cccl/thrust/reduce.h", TOOLKIT / "cccl/cub/device/device_reduce.cuh"]


def test_basic_headers_and_the_users_own_are_allowed():
    source = Path("/home/cub/thrust/cublas_like.cu")
    names = ["mma.h", "cccl/cuda/pipeline", "cooperative_groups.h", "cuda_pipeline.h"]
    headers = [source, source.with_name("cublas_like.h"), *(TOOLKIT / name for name in names)]
    headers += [Path("/usr/include/c++/12/vector"), include_dir() / "cuda_academy/cuda_academy.hpp"]
    assert forbidden_headers(source, headers, ()) == []


def test_libraries_need_the_exercises_leave():
    source, headers = Path("/a.cu"), [*THRUST, TOOLKIT / "cublas_v2.h", TOOLKIT / "cublasLt.h"]
    assert forbidden_headers(source, headers, ()) == ["thrust", "cub", "cublas"]
    assert forbidden_headers(source, headers, ["Thrust"]) == ["cublas"]


def test_a_solution_may_be_graded_but_not_included():
    solution = load_course().exercise("sgemm-tiled").solution
    assert forbidden_headers(solution, [solution], ()) == []
    assert forbidden_headers(Path("/a.cu"), [solution], ()) == [
        "solutions/01-sgemm-tutorial/sgemm_tiled.cu"
    ]


def test_included_files_are_followed_through_cycles_and_a_bom(tmp_path):
    (tmp_path / "inc").mkdir()
    main, near, far = tmp_path / "a.cu", tmp_path / "é b.h", tmp_path / "inc" / "c.h"
    main.write_bytes('\ufeff#include "é b.h"\r\n#include <cstdio>\r\n'.encode())
    near.write_text('  # include <c.h>\n#include "a.cu"\n')
    far.write_text("")
    assert included_files(main, [tmp_path / "inc"]) == [main, near, far]
