"""Password guessing, web probing, and what an infected device does."""

import numpy as np

from edgedetect_lab.traffic.exchanges import (
    Closing,
    Retries,
    Turn,
    converse,
    ends,
    in_turn,
    maybe_tls,
    probe,
    tls,
)
from edgedetect_lab.traffic.floods import WEB_PORTS
from edgedetect_lab.traffic.packets import NO_SUCH_NAME, UDP
from edgedetect_lab.traffic.scene import Scene
from edgedetect_shared.model.classes import BOT, BRUTE_FORCE, WEB_ATTACK


def ssh_opening(scene: Scene) -> list[Turn]:
    """Banners, key exchange and the request to log in."""
    ours, theirs = scene.count(15, 45), scene.count(20, 45)
    banners = scene.pick([[Turn(ours, theirs)], [Turn(0, theirs), Turn(ours)]])
    small = scene.count(36, 68)
    return [
        *banners,
        Turn(scene.count(400, 1_700), scene.count(600, 1_200)),
        *([Turn(24, scene.count(150, 550))] if scene.chance(0.3) else []),
        Turn(scene.count(48, 1_200), scene.count(280, 1_600), wait=(0.002, 0.03)),
        Turn(16),
        Turn(small, small),
        Turn(scene.count(52, 90), scene.count(36, 90), repeat=scene.pick([0, 1, 2])),
    ]


def _rejection_delay(scene: Scene) -> tuple[float, float]:
    """Many servers make a wrong password wait."""
    return scene.around(1, 4, 1.6) if scene.chance(0.6) else scene.around(0.001, 0.5, 2)


def _guess(
    scene: Scene, port: int, *scripts: list[Turn], fewest: int = 8, slowest: float = 15
) -> None:
    attacker, victim = scene.host(), scene.host()
    count = scene.count(fewest, 400 if fewest < 50 else 1_000)
    workers = scene.pick([*[1 if fewest < 50 else 10] * 3, 4, 16, scene.count(2, 64)])
    pause = scene.around(0.001, 0.3, 3) if scene.chance(0.6) else scene.around(0.3, slowest, 2)
    schedule = in_turn(scene, max(1, min(workers, count // 2)), pause)
    with scene.attack(BRUTE_FORCE, attacker, victim):
        for script in scripts:
            converse(scene, ends(scene, count, attacker, victim, port), schedule, script)


def _tries(scene: Scene) -> int:
    return int(scene.pick([1, 1, 1, 3, 3, 6, scene.count(2, 10)]))


def ssh_guessing(scene: Scene) -> None:
    think = scene.pick([0.001, 0.001, scene.around(0.01, 2, 2)])
    # Padding usually hides a password's length.
    password = scene.around(52, 300, scene.pick([1, 1, 1.2]))
    attempt = Turn(password, scene.count(36, 100), think, _rejection_delay(scene), _tries(scene))
    goodbye = Turn(scene.pick([0, scene.count(36, 70)]), scene.pick([0, scene.count(50, 100)]))
    _guess(scene, scene.port(22, 22, 22, 2222), [*ssh_opening(scene), attempt, goodbye])


def text_login_guessing(scene: Scene) -> None:
    """FTP, POP3, IMAP and SMTP: a greeting, a name, a password, a refusal."""
    name = Turn(scene.around(8, 30, scene.pick([1, 1, 1.5])), scene.count(5, 70))
    length = scene.around(8, 24, scene.pick([1, 1.2, 2, 3]))
    password = Turn(length, scene.count(18, 70), wait=_rejection_delay(scene))
    script = [Turn(0, scene.count(18, 320)), *[name, password] * _tries(scene)]
    if scene.chance(0.4):
        script.append(Turn(6, scene.count(10, 50)))
    _guess(scene, scene.port(21, 21, 21, 110, 143, 25, 587), script)


def telnet_guessing(scene: Scene) -> None:
    options = Turn((3, 30), (3, 30), repeat=scene.count(1, 4))
    name = Turn((5, 12), (10, 24), scene.around(0.001, 1))
    password = Turn((3, 16), (20, 50), scene.around(0.001, 1), _rejection_delay(scene))
    script = [Turn(0, (3, 21)), options, Turn(0, scene.count(7, 120))]
    _guess(scene, scene.port(23, 23, 2323), script + [name, password] * _tries(scene))


def service_guessing(scene: Scene) -> None:
    """Remote desktops, file shares and databases: a short negotiation that ends in a refusal."""
    refusal = Turn(
        scene.around(30, 700, scene.pick([1, 1.1])),
        scene.count(10, 160),
        wait=scene.around(0.001, 2),
    )
    negotiation = Turn(scene.count(8, 250), scene.count(8, 450))
    port, opening = scene.pick(
        [
            (3389, [Turn(scene.around(19, 50), 19), *tls(scene), negotiation]),
            (445, [negotiation, Turn(scene.count(100, 200), scene.count(200, 450))]),
            (3306, [Turn(0, scene.count(70, 110))]),
            (5900, [Turn(0, 12), Turn(12, 2), Turn(1, 16)]),
            (scene.pick([5432, 1433]), [negotiation, *maybe_tls(scene)]),
        ]
    )
    _guess(scene, scene.port(port), [*opening, refusal], fewest=20, slowest=2)


def http_guessing(scene: Scene) -> None:
    """Requests that differ by a few bytes and all get the same answer."""
    size = scene.count(100, 700)
    answer = scene.around(100, 6_000, 1.005)
    attempt = Turn((size, size + scene.count(5, 16)), answer, wait=scene.around(0.001, 0.5))
    script = [*maybe_tls(scene, 0.25), attempt._replace(repeat=scene.pick([1, 1, 1, 2]))]
    # Some tools fetch the form anew for each try.
    page = attempt._replace(ask=size * scene.between(0.5, 0.9))
    forms = [[*script[:-1], page]] * scene.chance(0.3)
    _guess(scene, scene.port(*WEB_PORTS, 554), script, *forms, fewest=200, slowest=0.4)


def device_guessing(scene: Scene) -> None:
    """MQTT, Redis and their kin: one short message with the password, and a shorter refusal."""
    size = scene.count(10, 60)
    attempt = Turn((size, size + scene.count(5, 16)), scene.count(2, 40), wait=(0.0005, 0.05))
    _guess(scene, scene.port(1883, 6379), [attempt], fewest=100, slowest=0.6)


def web_probing(scene: Scene) -> None:
    """A list of paths and injections, most of which get the same short error page."""
    attacker, victim, requests = scene.host(), scene.host(), scene.count(500, 3_000)
    each = scene.pick([1, 1, scene.count(2, 100), scene.count(50, 1_000)])
    count = max(4, requests * min(each, 3) // each)
    error = np.full(count, scene.between(150, 1_200)) + scene.random.integers(0, 40, count)
    answer = np.where(scene.some(count, 0.05 / each), scene.draw((300, 20_000), count), error)
    size = scene.between(70, 450)
    ask = (size, size + scene.between(25 if each == 1 else 10, 300))
    request = Turn(ask, answer, scene.around(0.0001, 0.03), scene.around(0.0001, 0.03), each)
    schedule = in_turn(scene, scene.pick([1, 1, scene.count(2, 40)]), scene.around(0.0003, 0.1))
    # On another port, thousands of requests on a few connections are any database's.
    port = scene.port(*WEB_PORTS) if each == 1 else scene.pick(WEB_PORTS)
    flows = ends(scene, count, attacker, victim, port)
    with scene.attack(WEB_ATTACK, attacker, victim):
        converse(scene, flows, schedule, [*maybe_tls(scene, 0.25), request])


def bot_spreading(scene: Scene) -> None:
    """An infected device tries one or two services on hosts all over the internet."""
    bot, count = scene.local(), scene.count(100, 3_000)
    ports = [scene.port(23, 23, 2323, 22, 445, 80, 8080, 5555, 7547) for _ in range(2)]
    port = scene.among(ports[: scene.pick([1, 2])], count)
    sport = scene.port() if scene.chance(0.5) else None
    flows = ends(scene, count, bot, scene.anywhere(count), port, sport=sport)
    time = scene.times(count, scene.between(1.5, 2_000))
    found, closed = (scene.some(count, scene.between(0.002, most)) for most in (0.04, 0.15))
    retries = Retries(0 if sport else scene.pick([0, 1, 2]))
    login = [Turn(0, (10, 60)), Turn((5, 14), (10, 40), wait=(0.1, 3), repeat=(2, 8))]
    with scene.attack(BOT, bot, flows.server):
        probe(scene, flows[~found], time[~found], refused=closed[~found], retries=retries)
        converse(scene, flows[found], time[found], login)


def bot_check_in(scene: Scene) -> None:
    """Regular calls to a controller, which is often gone."""
    bot, controller, count = scene.local(), scene.remote(), scene.count(15, 200)
    flows = ends(scene, count, bot, controller, scene.port(23, 6667, 80, 443, 8080))
    time = np.cumsum(scene.draw(scene.around(2, 120), count))
    alive = scene.some(count, scene.pick([1, 1, 0.1]))
    report = Turn(scene.around(4, 400, 1.05), scene.around(2, 300, 1.05), wait=(0.01, 1))
    with scene.attack(BOT, bot, controller):
        probe(scene, flows[~alive], time[~alive], refused=scene.chance(0.5), retries=Retries(2))
        converse(scene, flows[alive], time[alive], [report], scene.pick([None, Closing.CLIENT]))


def bot_heartbeat(scene: Scene) -> None:
    """One family's check-in, alike on every device that it infects: a few bytes every 2 s."""
    bot, controller, count = scene.local(), scene.remote(), scene.count(60, 120)
    flows = ends(scene, count, bot, controller, 48_101)
    time = np.cumsum(scene.draw((1.9, 2.1), count))
    with scene.attack(BOT, bot, controller):
        converse(scene, flows, time, [Turn(4, 2)], Closing.CLIENT)


def bot_lookups(scene: Scene) -> None:
    """Hundreds of generated names, none of which exists."""
    bot, count = scene.local(), scene.count(200, 3_000)
    resolvers = scene.pick([scene.subnet(1), scene.remote(), scene.remote(2)])
    flows = ends(scene, count, bot, scene.among(resolvers, count), 53, UDP)
    ask = scene.draw(scene.around(28, 50, 1.25), count).astype(int)
    answer = ask + scene.pick([0, scene.count(50, 80), scene.count(50, 80)])
    time = scene.times(count, scene.between(1.5, 100))
    with scene.attack(BOT, bot, resolvers):
        probe(
            scene,
            flows,
            time,
            answered=scene.some(count, 0.98),
            size=ask,
            answer=answer,
            answer_flags=NO_SUCH_NAME,
        )


SCENARIOS = (
    *(ssh_guessing, text_login_guessing, telnet_guessing, service_guessing, http_guessing),
    *(device_guessing, web_probing, bot_spreading, bot_check_in, bot_heartbeat, bot_lookups),
)
