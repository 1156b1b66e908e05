"""Invented names, paths and request headers. They are written to files and never looked up."""

# ruff: noqa: SIM905

import string

from edgedetect_lab.traffic.scene import Scene

_WORDS = (
    "air alpha anchor apple atlas bay berg blue box bright cam care cast city clear cloud core "
    "craft data day deck delta echo farm field fire flow forest garden gate green grid haus hill "
    "home hub kit lake land leaf life light link lumi market media meter mill net news north nova "
    "office park path pixel plan point port river sense shop sky smart soft star stone studio sun "
    "sync tech tel town trade vision wave web wei works xin yun zone"
).split()
_SUFFIXES = "com com com com net org io de cn ru info biz top xyz co.uk".split()
_POPULAR = (
    "google.com microsoft.com apple.com amazon.com facebook.com wikipedia.org youtube.com bing.com "
    "live.com gstatic.com netflix.com spotify.com mozilla.org github.com yahoo.com office.com "
    "adobe.com zoom.us dropbox.com samsung.com ubuntu.com reddit.com linkedin.com icloud.com"
).split()
_DYNAMIC = "duckdns.org ddns.net hopto.org no-ip.org zapto.org dyndns.org mooo.com".split()
_HOSTS = "www api cdn app mqtt static login update eu us img push".split()
_BROWSERS = (
    "Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 Chrome/120.0 Safari/537.36",
    "Mozilla/5.0 (X11; Linux x86_64; rv:128.0) Gecko/20100101 Firefox/128.0",
    "Mozilla/5.0 (compatible; MSIE 9.0; Windows NT 6.1; Trident/5.0)",
)
_LIBRARIES = ("curl/8.5.0", "python-requests/2.31", "Go-http-client/1.1", "okhttp/4.12", "")
_ACCEPTS = {"Accept": "*/*", "Accept-Encoding": "gzip", "Accept-Language": "en"}


def word(scene: Scene) -> str:
    return str(scene.pick(_WORDS))


def letters(scene: Scene, count: int, alphabet: str = string.ascii_lowercase) -> str:
    return "".join(alphabet[at] for at in scene.random.integers(len(alphabet), size=count))


def token(scene: Scene, count: int = 16) -> str:
    return letters(scene, count, "0123456789abcdef")


def popular_name(scene: Scene) -> str:
    return f"{scene.pick(_HOSTS)}.{scene.pick(_POPULAR)}"


def small_site_name(scene: Scene) -> str:
    """Mostly words, and now and then an abbreviation, which looks random."""
    first = letters(scene, scene.count(2, 5)) if scene.chance(0.2) else word(scene)
    host = f"{scene.pick(_HOSTS)}." * scene.chance(0.6)
    return f"{host}{first}{scene.pick(['', '', '-'])}{word(scene)}.{scene.pick(_SUFFIXES)}"


def dynamic_name(scene: Scene) -> str:
    number = str(scene.count(1, 9_999)) * scene.chance(0.5)
    return f"{word(scene)}{word(scene)}{number}.{scene.pick(_DYNAMIC)}"


def generated_names(scene: Scene, count: int, pronounceable: bool = True) -> list[str]:
    """One family's names: random letters, hexadecimal digits, syllables or words."""
    style = scene.pick(["letters", "mixed", "hex"] + ["syllables", "words"] * pronounceable)
    shortest, spread = scene.count(8, 20), scene.pick([1, 1, 6, 12])
    suffixes = [scene.pick([*_SUFFIXES, "ddns.net"]) for _ in range(scene.pick([1, 1, 2, 5]))]

    def label(length: int) -> str:
        if style == "syllables":
            pairs = (
                letters(scene, length // 2, "bcdfghjklmnpqrstvwxz"),
                letters(scene, 99, "aeiouy"),
            )
            return "".join(map("".join, zip(*pairs, strict=False)))
        if style == "words":
            return word(scene) + word(scene) + word(scene)
        if style == "hex":
            return token(scene, length)
        return letters(scene, length, string.ascii_lowercase + string.digits * (style == "mixed"))

    lengths = shortest + scene.random.integers(spread, size=count)
    return [f"{label(length)}.{scene.pick(suffixes)}" for length in lengths.tolist()]


def path(scene: Scene) -> str:
    folders = "".join(f"/{word(scene)}" for _ in range(scene.count(1, 3)))
    return folders + str(scene.pick(["", "", "/", ".php", ".html", ".js", ".json", ".png"]))


def browser_headers(scene: Scene) -> dict[str, str]:
    referrer = {"Referer": "http://host/"} if scene.chance(0.7) else {}
    return {"User-Agent": scene.pick(_BROWSERS), **_ACCEPTS, **referrer}


def program_headers(scene: Scene) -> dict[str, str]:
    """A program that says what it is, or says nothing."""
    agent = scene.pick(_LIBRARIES)
    return ({"User-Agent": agent} if agent else {}) | _some_accepts(scene)


def false_browser_headers(scene: Scene) -> dict[str, str]:
    """A program that gives a browser's name, without asking for a language as browsers do."""
    cookie = {"Cookie": f"id={token(scene)}"} if scene.chance(0.5) else {}
    return {"User-Agent": scene.pick(_BROWSERS), **_some_accepts(scene), **cookie}


def _some_accepts(scene: Scene) -> dict[str, str]:
    return {name: _ACCEPTS[name] for name in ("Accept", "Accept-Encoding") if scene.chance(0.45)}
