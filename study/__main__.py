"""`python -m beliefprobe.study`, which is the command line in the form that launchers take."""

from beliefprobe.study.cli import app

if __name__ == "__main__":
    app(prog_name="beliefprobe")
