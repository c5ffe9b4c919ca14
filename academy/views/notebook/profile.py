"""A profile in a notebook."""

from academy.profiling import Profile
from academy.views import profile_listing as content
from academy.views.notebook.findings import with_excerpts
from academy.views.notebook.output import Output, as_text, render
from academy.views.profile import show_profile


def profile_output(profile: Profile) -> Output:
    sections = content.sections(profile)
    html = render(
        "profile",
        profile=profile,
        findings=with_excerpts(profile.findings),
        sections=sections,
        left_out=len(profile.launches) - sum(section.repeats for section in sections),
        legend=content.legend(sections),
        budgets=content.budget_rows(profile),
    )
    return Output(html, as_text(lambda console: show_profile(profile, console)))
