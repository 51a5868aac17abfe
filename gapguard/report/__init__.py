"""Views of results: terminal, Markdown, JUnit, HTML and figures."""
