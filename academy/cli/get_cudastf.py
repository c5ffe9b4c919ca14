"""`academy get-cudastf`."""

import shlex

import typer


def get_cudastf() -> None:
    """Download CUDASTF's headers, 2 MB from conda-forge, for the stf-task-graph exercise."""
    from academy.toolchain.cccl import VERSION, cccl_home, download_cudastf

    home = download_cudastf()
    typer.echo(f"CCCL {VERSION}, with CUDASTF, is in {home}")
    typer.echo(f"For programs of your own, give nvcc {shlex.quote(f'-I{home}/include/cccl')}")
    if cccl_home() != home.resolve():
        typer.echo(f"CCCL_HOME is set, so grading uses {cccl_home()} until you unset it.")
