from academy.simulator.records import Finding, Site
from academy.views.finding import render_finding


def test_a_finding_reads_like_a_compiler_error(home):
    file = home / "k.cu"
    lines = ["\ufeff// \x0c\u2028", "\ttile[row] = x;  // \x1b[2J", *[""] * 7, "  y = tile[b];"]
    file.write_bytes("\r\n".join(lines).encode())
    sites = (
        Site(str(file), 10, "read here", (1, 0, 0), (3, 2, 0)),
        Site(str(file), 2, "written here"),
    )
    finding = Finding("race", "error", str(file), 10, (2,), "tile[5] races.", "Add one.", sites)
    assert render_finding(finding).plain.splitlines() == [
        "error[race]: tile[5] races.",
        "  --> k.cu:10",
        " 2 |     tile[row] = x;  // [2J",
        "   |     --- written here",
        "...",
        "10 |   y = tile[b];",
        "   |   ^^^ read here [thread (3, 2) of block 1]",
        "   = try: Add one.",
    ]


def test_a_finding_needs_neither_a_line_nor_its_file():
    assert render_finding(Finding("timeout", "error", "", 0, (), "Slow.")).plain == (
        "error[timeout]: Slow."
    )
    assert "/gone.cu:4" in render_finding(Finding("race", "warning", "/gone.cu", 4, (), "M.")).plain


def test_on_a_terminal_prose_hangs_and_words_stay_whole():
    words = "Guard the access, or it is an out-of-bounds read of tile[row]."
    finding = Finding("race", "error", "", 0, (), words, words)
    assert render_finding(finding, 44).plain.splitlines() == [
        "error[race]: Guard the access, or it is an",
        "    out-of-bounds read of tile[row].",
        "  = try: Guard the access, or it is an",
        "         out-of-bounds read of tile[row].",
    ]
