"""The manual builds as a site, which agrees with the repository and needs no internet."""

import json
import re
import shutil
import subprocess
import sys

import pytest

from tests.rig import ROOT, write_files
from tests.test_docs import anchors

INDEX = "# Home\n\n## Guides\n\n| page |\n|---|\n| [A page](page.md) |\n"


def build(root, site):
    command = [sys.executable, "-m", "mkdocs", "build", "--site-dir", site]
    return subprocess.run(command, cwd=root, capture_output=True, text=True)


@pytest.fixture
def build_small(tmp_path):
    """Builds these files with the project's own settings."""

    def run(files):
        shutil.copytree(ROOT / "scripts/mkdocs_hooks", tmp_path / "scripts/mkdocs_hooks")
        for name in ("mkdocs.yml", ".gitignore"):
            shutil.copy(ROOT / name, tmp_path)
        write_files(tmp_path, {"README.md": "", "CHANGELOG.md": "", "docs/index.md": INDEX, **files})
        return build(tmp_path, tmp_path / "site")

    return run


def test_the_manual_builds_with_githubs_anchors_and_loads_nothing_from_elsewhere(tmp_path):
    done = build(ROOT, tmp_path)
    assert done.returncode == 0, done.stderr
    for page in (ROOT / "docs").rglob("*.md"):
        html = (tmp_path / page.relative_to(ROOT / "docs")).with_suffix(".html").read_text()
        assert set(re.findall(r'<h\d id="([^"]*)"', html)) == anchors(page), page
    for file in [*tmp_path.rglob("*.html"), *tmp_path.rglob("*.css")]:
        loaded = r"""<(?:script|link|img|iframe)\b[^>]*(?:src|href)="(?:https?:)?//|url\(["']?(?:https?:)?//"""
        assert not re.search(loaded, file.read_text()), file


def test_a_page_reads_as_on_github_and_its_links_out_of_the_manual_work(build_small, tmp_path):
    page = (
        "# Page\n\n1. Run:\n\n   ```\n   a < b\n   ```\n   - inner\n\n| a |\n|---|\n| `x \\| y` |\n\n"
        "[folder](../examples/one), [notes](../NOTES.md#more), `[code](../NOTES.md)`\n"
    )
    files = {
        "docs/page.md": page,
        "NOTES.md": "# More\n[back](docs/page.md#page)\n",
        "examples/one/train.txt": "<b>trains</b>\n```\n",
        "examples/one/.env": "hidden",
    }
    done = build_small(files)
    assert done.returncode == 0, done.stderr
    site = tmp_path / "site"
    html = (site / "page.html").read_text()
    assert re.search(r"<li>\s*<p>Run:</p>\s*<pre><code>a &lt; b\n</code></pre>\s*<ul>\s*<li>inner", html)
    assert "<td><code>x | y</code></td>" in html
    assert "<code>[code](../NOTES.md)</code>" in html
    assert re.findall(r'href="(repository/[^"]*)"', html) == [
        "repository/examples/one.html",
        "repository/NOTES.html#more",
    ]
    assert 'href="../page.html#page"' in (site / "repository/NOTES.html").read_text()
    listing = (site / "repository/examples/one.html").read_text()
    assert "&lt;b&gt;trains&lt;/b&gt;\n```\n</code>" in listing
    assert ".env" not in listing
    searched = {each["location"] for each in json.loads((site / "search/search_index.json").read_text())["docs"]}
    assert {location.partition("#")[0] for location in searched} == {"index.html", "page.html"}


def test_a_broken_link_or_an_unlisted_page_fails_the_build(build_small):
    links = ["gone.md", "index.md#nowhere", "../examples/gone", "../README.md#absent", "../.env"]
    page = " ".join(f"[a]({link})" for link in links)
    done = build_small({"docs/page.md": page, "docs/unlisted.md": "", ".env": "hidden"})
    assert done.returncode == 1
    assert done.stderr.count("WARNING") == 6
    for name in ("gone.md", "#nowhere", "examples/gone", "#absent", ".env", "unlisted.md"):
        assert name in done.stderr
