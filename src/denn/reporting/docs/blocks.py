"""Rewrites the Markdown between `<!-- NAME -->` and `<!-- /NAME -->` from the shipped records."""

import re
from pathlib import Path

from denn.analysis.claims import CLAIMS
from denn.analysis.results import Results
from denn.core import files
from denn.reporting.docs import claims, observations

DOCUMENT_PATHS = (Path("README.md"), Path("docs/findings.md"), Path("docs/protocol.md"))
BLOCK_PATTERN = re.compile(r"<!-- (?P<name>[\w-]+) -->\n(?s:.*?)<!-- /(?P=name) -->")


def render_blocks(results: Results) -> dict[str, str]:
    """Return the Markdown of every block, by name."""
    return {
        "verdicts": claims.render_verdict_table(results),
        "rules": claims.render_rule_table(),
        **{claim.id: claims.render_claim(results, claim) for claim in CLAIMS},
        "printed-table": observations.render_printed_table(),
        "rectified-dendrites": observations.render_rectified_dendrites(results),
        "trained-transitions": observations.render_trained_transitions(results),
        "coverage": observations.render_coverage(results),
    }


def replace_blocks(text: str, blocks: dict[str, str]) -> str:
    """Return `text` with the content of each marked block replaced. Unknown blocks are kept."""

    def replace_block(match: re.Match[str]) -> str:
        name = match["name"]
        return f"<!-- {name} -->\n{blocks[name]}\n<!-- /{name} -->" if name in blocks else match[0]

    return BLOCK_PATTERN.sub(replace_block, text)


def update_documents(results: Results) -> None:
    """Rewrite the blocks in those of DOCUMENT_PATHS that exist."""
    blocks = render_blocks(results)
    for path in filter(Path.exists, DOCUMENT_PATHS):
        text = path.read_text(encoding="utf-8")
        if (updated := replace_blocks(text, blocks)) != text:
            files.write_atomic(path, updated)
