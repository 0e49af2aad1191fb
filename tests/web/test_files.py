"""How the server hands out the page."""

from harness import ROOT, TINY_LLAMA

TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}


def test_each_file_is_served_whole_and_nothing_else_is_open(start_server):
    server = start_server(TINY_LLAMA, "--api-key", "sesame")
    for file in (ROOT / "src/server/web/assets").iterdir():
        response = server.http.get("/" if file.name == "index.html" else f"/web/{file.name}")
        assert response.content == file.read_bytes()
        assert response.headers["Content-Type"] == f"{TYPES[file.suffix]}; charset=utf-8"
        policy = response.headers["Content-Security-Policy"]
        assert policy.startswith("default-src 'none';")
        sources = {source for rule in policy.split("; ") for source in rule.split()[1:]}
        assert sources == {"'none'", "'self'", "'script'"}
    for path in ["/web", "/web/model", "/web/nothing.js", "/web/%2e%2e/v1/models"]:
        assert server.http.get(path).status_code == 401


def test_the_page_can_be_turned_off(start_server):
    server = start_server(TINY_LLAMA, "--disable-web-page")
    for path in ["/", "/web/main.js", "/web/model"]:
        assert server.http.get(path).status_code == 404
