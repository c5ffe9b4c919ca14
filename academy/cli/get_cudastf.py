"""`academy get-cudastf`."""

import shlex

import typer


def get_cudastf() -> None:
    """Download CUDASTF's headers, 2 MB from conda-forge, for the stf-task-graph exercise."""
    from academy.backends import compiler_for, probe_gpu
    from academy.toolchain.cccl import VERSION, cccl_home, cudastf_command, download_cudastf

    home, card = download_cudastf(), probe_gpu().card
    typer.echo(f"CCCL {VERSION}, with CUDASTF, is in {home}")
    if cccl_home() != home.resolve():
        typer.echo(f"CCCL_HOME is set, so {cccl_home()} is used until you unset it.")
    compiler = compiler_for(card)
    command = cudastf_command(card.arch if card else None, compiler)
    typer.echo(f"To {'build' if card else 'compile'} a program of your own:")
    typer.echo(f"  {shlex.join(command)} example.cu")
