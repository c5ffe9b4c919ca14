import pytest

from academy.course import load_course
from academy.errors import AcademyError
from academy.profiling import profile_exercise, profile_program
from academy.views import figures
from tests.profiling.samples import PATTERNS, launches_of, patterns

COURSE = load_course()


@pytest.mark.slow
def test_a_tiled_product_has_the_counts_that_its_tiles_imply():
    exercise = COURSE.exercise("sgemm-tiled")
    profile = profile_exercise(exercise, exercise.solution)
    assert (profile.exit_status, profile.budgets) == (0, exercise.budgets)
    # 64 blocks each read a 32 x 128 strip of A and of B, and read and write 32 x 32 of C.
    requested = 64 * 4 * (2 * 32 * 128 + 2 * 32 * 32)
    assert profile.intensity == (2 * 256 * 256 * 128 + 3 * 256 * 256) / requested
    assert profile.resources().shared_bytes == 2 * 32 * 32 * 4
    assert profile.occupancy().warps_per_block == 32
    picture = figures.footprint(profile)
    assert (picture.read, picture.written) == ({"a": 4096, "b": 4096, "c": 1024}, {"c": 1024})


@pytest.mark.slow
def test_other_sizes_and_blocks_are_profiled_without_budgets():
    exercise = COURSE.exercise("sgemm-tiled")
    sizes = {"m": 40, "n": 32, "k": 8}
    profile = profile_exercise(exercise, exercise.solution, sizes=sizes, block=(1, 0, 0))
    assert (profile.case, profile.budgets) == ("m=40, n=32, k=8", ())
    assert figures.footprint(profile).written == {"c": 8 * 32}


@pytest.mark.parametrize("sizes", [{"rows": 4}, {"m": 0}, {"m": 4096, "n": 4096}])
def test_sizes_that_cannot_be_profiled_are_refused_before_any_build(sizes, tmp_path):
    with pytest.raises(AcademyError, match=r"sizes are m, n, k|too large"):
        profile_exercise(COURSE.exercise("sgemm-tiled"), tmp_path / "absent.cu", sizes=sizes)


def test_a_size_that_the_stub_rules_out_is_not_profiled(tmp_path):
    with pytest.raises(AcademyError, match="cols is a multiple of 8"):
        profile_exercise(COURSE.exercise("gemv"), tmp_path / "absent.cu", sizes={"cols": 12})


@pytest.mark.slow
def test_a_wrong_kernel_is_profiled_all_the_same():
    exercise = COURSE.exercise("fix-the-race")
    profile = profile_exercise(exercise, exercise.stub, sizes={"m": 16, "n": 16, "k": 64})
    assert profile.exit_status == 1
    assert profile.counters["shared_load_requests"] > 0
    picture = figures.race(profile)
    source = exercise.stub.read_text().split("\n")
    assert "sum +=" in source[picture.lines[0] - 1]
    assert picture.threads[0] != picture.threads[1]


@pytest.mark.slow
def test_code_that_does_nothing_says_so():
    with pytest.raises(AcademyError, match="launched no kernel"):
        profile_program(PATTERNS, ["none"])
    exercise = COURSE.exercise("sgemm-tiled")
    with pytest.raises(AcademyError, match="nothing to profile yet"):
        profile_exercise(exercise, exercise.stub)


@pytest.mark.slow
def test_kernels_in_an_unnamed_namespace_have_their_resources():
    (wide, *_) = launches_of("through_shared<float4>")
    assert patterns().resources(wide).shared_bytes == 1024 * 16
    occupancy = patterns().occupancy(wide)
    assert (occupancy.blocks, occupancy.limited_by) == (164 // 17, "shared memory")
