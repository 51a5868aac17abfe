"""The manual's pages, and the code in them."""

import re
from pathlib import Path

REPOSITORY = Path(__file__).parent.parent
PAGES = {page: page.read_text(encoding="utf-8") for page in (*REPOSITORY.glob("*.md"), *REPOSITORY.glob("docs/*.md"))}


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", PAGES[REPOSITORY / page], re.S)


def commands(page):
    return "".join(blocks(page, "sh")).splitlines()
