import html
import re
import time

import pytest
from msgspec.structs import replace

from edgedetect_admin.display import describe_status
from edgedetect_aggregator.page_labels import RESEND_SECONDS, WaitingLabels
from edgedetect_shared.protocol import messages
from edgedetect_shared.protocol.roster import AGGREGATOR
from edgedetect_shared.system.facts import FACTS
from tests.monitoring.desk import MARKUP, event, log_in, words

SCREENS = "/", "/nodes", "/nodes/pi-0", "/incidents", "/incidents/1", "/rounds"


class TestScreens:
    def test_nodes_show_health_drops_and_model_as_the_terminal_does(self, desk):
        desk.report(
            "pi-2", packets=950, recent_drop_fraction=0.05, model="0123456789ab", storing=False
        )
        shown = words(desk.visitor().get("/nodes"))
        terminal = describe_status(desk.view.now.status)
        for text in ("950", "5%", "0123456789ab", "cannot write to its disk"):
            assert text in shown and text in terminal
        assert shown.index("pi-2") < shown.index("pi-0")
        assert "pi-0" not in words(desk.visitor().get("/nodes?show=attention"))
        assert "2 of 3 1 needs attention" in words(desk.visitor().get("/"))

    def test_a_round_shows_mean_costs_and_invents_no_energy(self, desk):
        desk.world.train(2)
        for finished in desk.world.aggregator.finished:
            desk.records.add_checkpoint(finished)
        for step, name, costs in [
            (1, "pi-0", {"mqtt_bytes_sent": 9000}),
            (2, "pi-0", {"mqtt_bytes_sent": 1000, "worker_peak_bytes": 5e7, "joules": 3}),
            (2, "pi-0", {"mqtt_bytes_sent": 1000, "worker_peak_bytes": 5e7, "joules": 3}),
            (
                2,
                "pi-1",
                {"mqtt_bytes_sent": 4000, "worker_peak_bytes": 3e7, "daemon_peak_bytes": 4e7},
            ),
        ]:
            beat = messages.Heartbeat("", "", 1, 1, (1, 1, step), b"", costs=costs)
            desk.records.add_heartbeat(name, beat)
        desk.database.commit()
        assert re.search(
            r"2.5 kB .* 70 MB 3 J, measured .* 9 kB .* unavailable",
            words(desk.visitor().get("/rounds")),
        )
        assert "4 kB" in words(desk.visitor().get("/nodes/pi-1"))
        assert len(desk.visitor().get("/costs.csv").text.splitlines()) == 4
        assert desk.visitor().get("/costs.json").json["costs"][2]["mqtt_bytes_sent"] == 4000
        estimate = {"joules": 5, "power_estimated": 1}
        desk.records.add_heartbeat("pi-2", replace(beat, costs=estimate))
        desk.database.commit()
        assert "4 J, estimated" in words(desk.visitor().get("/rounds"))

    def test_the_fleets_own_trouble_heads_every_screen(self, desk):
        assert "<code>fleet train</code>" in desk.visitor().get("/rounds").text
        desk.world.stop("pi-2")
        desk.world.train(1, seconds=120)
        desk.look()
        assert "Training is stalled. Step 1" in words(desk.visitor().get("/nodes"))
        assert "Training is stalled. Step 1" in describe_status(desk.view.now.status)

    def test_filters_pages_and_bars_lead_to_the_right_incidents(self, desk):
        desk.add("pi-0", *(event(number, at=time.time() - 9000) for number in range(60)))
        desk.add("pi-1", event(77, "Bot", src="2001:db8::1"))
        visitor = desk.visitor()
        for query in ("node=pi-1", "class=Bot", "period=1h", "address=+2001:DB8:0::1&verdict="):
            assert re.findall(r"reason (\d+)", visitor.get(f"/incidents?{query}").text) == ["77"]
        page = html.unescape(visitor.get("/incidents?node=pi-0").text)
        older = re.search(r'rel="next" href="([^"]+)', page)[1]
        assert len(re.findall(r"reason \d+", visitor.get(f"/incidents{older}").text)) == 10
        (bar,) = re.findall(r'href="(/incidents\?[^"]*start=[^"]+)', page)
        assert "60 incidents" in words(visitor.get(bar))

    @pytest.mark.parametrize("odd", [MARKUP, None, True, float("nan"), -float("inf"), -1e308])
    def test_whatever_a_node_says_stays_text(self, desk, odd):
        desk.add("pi-0", event(1, MARKUP[:64], src=MARKUP[:64], reason=MARKUP, verdict=MARKUP[:64]))
        desk.report(
            "pi-0", **dict.fromkeys([*FACTS, "model", "model_refused", "certificate_expires"], odd)
        )
        visitor = desk.visitor()
        for path in (*SCREENS, f"/incidents?node={MARKUP[:64]}", f"/login?next={MARKUP}"):
            response = visitor.get(path)
            assert response.status_code == 200
            assert "<script>" not in response.text and "<img src=x" not in response.text
        assert MARKUP in words(visitor.get("/incidents/1"))

    def test_an_incident_is_listed_by_its_last_activity(self, desk):
        began, active = time.time() - 30 * 3600, event(0, at=time.time() - 240)["timestamp"]
        desk.add("pi-0", event(1, at=began, end=event(0, at=began)["timestamp"]))
        desk.add("pi-0", *(event(number, at=began + 3600) for number in range(2, 20)))
        assert "reason 1 " not in words(desk.visitor().get("/"))
        desk.add("pi-0", event(1, at=began, end=active))
        for path in ("/", "/incidents?period=1h"):
            assert "reason 1 active 4 min ago" in words(desk.visitor().get(path))

    def test_a_search_takes_networks_and_any_case_and_says_what_it_cannot_find(self, desk):
        desk.add("pi-0", event(1, src="10.0.1.7", dest="10.0.1.8"), event(2, src="2001:db8::1"))
        desk.add("pi-1", event(3, src="10.0.17.7", dest="10.0.1.9"), event(4, src="10.0.17.8"))
        desk.add("pi-2", event(5))
        visitor = desk.visitor()
        for query, said in {
            "address=10.0.1.0/24": "2 incidents",
            "address=10.0.1.77/8": "3 incidents",
            "address=10.0.16.0/20&node=PI-1": "2 incidents",
            "address=2001:db8::/32": "1 incident ",
            "address=HOST-AA": "1 incident ",
            "address=192.168.1.5": "run sudo edgedetect incidents --address 192.168.1.5 on the",
            "address=10.0.1": "is not an address",
            "node=pi9": "No node on the roster is called pi9",
        }.items():
            assert said in words(visitor.get(f"/incidents?{query}")), query

    def test_a_reclassified_incident_has_its_new_class_and_the_box_says_so(self, desk):
        visitor, raised = desk.visitor(), time.time()
        for verdict, said in {
            None: "It has no verdict yet",
            "dismissed": "It is dismissed",
            "PortScan": "It is confirmed as PortScan",
            "Bot": "It was raised as PortScan, and is reclassified as Bot",
        }.items():
            desk.add("pi-0", event(1, at=raised, verdict=verdict))
            assert said in words(visitor.get("/incidents/1"))
        assert "reason 1" in words(visitor.get("/incidents?class=Bot"))

    def test_a_round_leads_to_its_nodes_and_a_rollback_is_marked(self, desk):
        desk.world.train(1)
        desk.records.add_checkpoint(desk.world.aggregator.finished[-1])
        for name, costs in {"pi-0": {"mqtt_bytes_sent": 8000}, "pi-1": {"cpu_seconds": 1}}.items():
            beat = messages.Heartbeat("", "", 1, 1, (1, 1, 1), b"", costs=costs)
            desk.records.add_heartbeat(name, beat)
        desk.database.commit()
        visitor = desk.visitor()
        listed = visitor.get("/rounds").text
        assert "8 kB" in listed and "Rolled back" not in listed
        assert listed.index("costs.csv") < listed.index('href="/rounds/1"')
        assert re.search("pi-0 8 kB .* pi-1 1 s", words(visitor.get("/rounds/1")))
        desk.view.now.status.lineage += 1
        assert "Rolled back" in words(visitor.get("/rounds"))

    def test_a_bad_address_gets_a_reason(self, desk):
        visitor = desk.visitor()
        for path, status, reason in [
            ("/incidents?class=Worm", 400, "class must be one of DoS"),
            (f"/incidents?start={10**20}", 400, "start"),
            ("/nodes?page=0", 400, "page"),
            ("/rounds?before=x", 400, "before"),
            (f"/incidents/{10**30}", 404, "not found"),
            ("/incidents/5", 404, "no such incident"),
            ("/nodes/nobody", 404, "roster"),
            ("/incidents?start=1900000000&end=1000000000&before=9", 200, "No incident matches"),
            ("/incidents?start=86400&end=9999999999", 200, "No incident matches"),
        ]:
            response = visitor.get(path)
            assert (response.status_code, reason in response.text) == (status, True), path


class TestLabels:
    def test_by_default_the_page_gives_the_command_and_the_node_refuses_the_aggregator(self, desk):
        desk.add("pi-0", event(7))
        visitor, node = desk.visitor(), desk.world.members["pi-0"]
        form = {"verdict": "dismiss", "token": log_in(visitor)}
        shown = words(visitor.get("/incidents/1"))
        assert (
            re.search(r"fleet label pi-0 7\S+ dismiss", shown) and "edgedetect incidents" in shown
        )
        assert visitor.post("/incidents/1", data=form).status_code == 409
        label = messages.LabelOrder(1, node.outbox.instance, 7, "dismiss")
        desk.world.tell("pi-0", messages.PageLabels("pi-0", (label,)))
        assert not desk.world.sites["pi-0"].verdicts and node.dropped.total() == 1

    def test_a_label_outlasts_loss_and_a_restart_and_counts_once(self, desk):
        desk.add("pi-0", event(7))
        desk.allow_labels("pi-0")
        world, visitor = desk.world, desk.visitor()
        world.intercept = lambda receiver, payload: receiver != "pi-0" and payload
        visitor.post("/incidents/1", data={"verdict": "Bot", "token": log_in(visitor)})
        desk.look()
        assert "Bot: waiting for the node" in words(visitor.get("/incidents"))
        world.start(AGGREGATOR)
        desk.labels = WaitingLabels(world.disks[AGGREGATOR])
        desk.look()
        world.intercept = lambda receiver, payload: payload
        world.now += RESEND_SECONDS
        desk.report("pi-0")
        desk.look()
        assert "waiting for the node" not in words(desk.visitor().get("/incidents"))
        world.start("pi-0")
        desk.allow_labels("pi-0")
        world.tell("pi-0", world.sent(messages.PageLabels)[0])
        assert world.sites["pi-0"].verdicts == [(7, "Bot")]

    def test_a_verdict_that_the_returning_node_refuses_is_not_dropped_unsaid(self, desk):
        desk.add("pi-0", event(7, dismissal="PortScan from host-aa on port 22"))
        desk.allow_labels("pi-0")
        desk.world.stop("pi-0")
        visitor = desk.visitor()
        assert "silences PortScan from host-aa on port 22" in words(visitor.get("/incidents/1"))
        visitor.post("/incidents/1", data={"verdict": "dismiss", "token": visitor.token})
        desk.look()
        desk.world.start("pi-0")
        desk.report("pi-0")
        assert "dismiss: refused by the node" in words(visitor.get("/incidents"))
        assert "Your verdict was not applied" in words(visitor.get("/incidents/1"))
        desk.world.now += RESEND_SECONDS
        desk.allow_labels("pi-0")
        desk.look()
        assert desk.world.sites["pi-0"].verdicts == [(7, "dismiss")]

    def test_a_verdict_waits_for_a_node_that_a_restarted_aggregator_only_remembers(self, desk):
        desk.add("pi-0", event(7))
        desk.allow_labels("pi-0")
        desk.records.add_heartbeat("pi-0", desk.world.aggregator.nodes["pi-0"].beat)
        desk.world.stop("pi-0")
        desk.world.start(AGGREGATOR)
        _, desk.world.aggregator.nodes["pi-0"].remembered = desk.records.last_reports()["pi-0"]
        desk.look()
        visitor = desk.visitor()
        form = {"verdict": "dismiss", "token": visitor.token}
        answer = visitor.post("/incidents/1", data=form, follow_redirects=True)
        assert "dismiss: waiting for the node" in words(answer)

    def test_the_aggregator_cannot_shut_the_operator_out(self, desk):
        desk.allow_labels("pi-0")
        world, instance = desk.world, desk.world.members["pi-0"].outbox.instance
        last = messages.LabelOrder(2**53 - 1, instance, 7, "dismiss")
        world.tell("pi-0", messages.PageLabels("pi-0", (last,)))
        world.order(
            messages.Labels("pi-0", (messages.LabelOrder(1, instance, 7, "confirm"),)), "pi-0"
        )
        world.settle()
        assert world.sites["pi-0"].verdicts == [(7, "dismiss"), (7, "confirm")]

    def test_a_number_from_before_a_wipe_is_not_offered_for_labelling(self, desk):
        desk.add("pi-0", event(7))
        desk.world.disks["pi-0"].clear()
        desk.world.start("pi-0")
        desk.allow_labels("pi-0")
        visitor = desk.visitor()
        form = {"verdict": "dismiss", "token": log_in(visitor)}
        assert "can no longer be labelled" in words(visitor.get("/incidents/1"))
        assert visitor.post("/incidents/1", data=form).status_code == 409
