"""`python -m academy`."""

from academy.cli import main

if __name__ == "__main__":
    main()
