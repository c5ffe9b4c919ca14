"""The five checks and the verdict. Nothing here prints."""

from academy.grading.exercise import grade_exercise
from academy.grading.many import grade_files, grade_workspace
from academy.grading.verdict import Check, Mismatch, Verdict

__all__ = ["Check", "Mismatch", "Verdict", "grade_exercise", "grade_files", "grade_workspace"]
