"""The web application: what guards every request, and logging in."""

import re
import time
from urllib.parse import urlencode

from flask import Flask, Response, g, redirect, render_template, request, url_for
from werkzeug import Response as AnyResponse
from werkzeug.exceptions import Conflict, Forbidden, HTTPException

from edgedetect_aggregator.view import View
from edgedetect_console.alarms import fleet_alarms
from edgedetect_console.page.access import SESSION_SECONDS, Access, same
from edgedetect_console.page.incident_screens import Screens
from edgedetect_console.page.login_links import LoginLinks
from edgedetect_console.page.password import page_password
from edgedetect_console.page.templating import equip
from edgedetect_shared.errors import UserError
from edgedetect_shared.system.console_config import ConsoleConfig

# Even if a node's text were ever taken for markup, it could run nothing and fetch nothing.
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_OWN_PATH = re.compile(r"/(?![/\\])[!-~]*")


def create_app(config: ConsoleConfig, screens: Screens) -> Flask:
    app, access = Flask(__name__), Access(config.page, page_password(config))
    links = LoginLinks(config.state_dir)
    _equip_templates(app, screens.view)
    screens.register(app)
    _compile_templates(app, screens.view)

    @app.before_request
    def guard() -> AnyResponse | None:
        g.session, changes = access.session(request), request.method not in ("GET", "HEAD")
        g.visitor, g.asked_at = access.visitor(request), time.monotonic()
        if config.page.speaks_tls and not request.is_secure:
            return redirect(request.url.replace("http:", "https:", 1))
        if changes:
            access.refuse_other_sites(request)
        if request.endpoint in ("static", "login"):
            return None
        if not g.session:
            if request.endpoint == "logout":
                return redirect(url_for("login"), 303)
            if changes:
                raise Forbidden("Your login has expired, so nothing was changed. Log in again.")
            return redirect(url_for("login", next=request.full_path.removesuffix("?")))
        if changes and not same(request.form.get("token", ""), g.session.form_token):
            raise Forbidden("That form is from an earlier login, so nothing was changed.")
        return None

    @app.after_request
    def harden(response: Response) -> Response:
        response.headers.update(_HEADERS)
        response.headers.setdefault("Cache-Control", "no-store")
        return response

    @app.errorhandler(HTTPException)
    def explain(error: HTTPException) -> tuple[str, int]:
        return render_template("error.html", error=error), error.code or 500

    @app.errorhandler(UserError)
    def explain_refusal(error: UserError) -> tuple[str, int]:
        return explain(Conflict(str(error)))

    @app.route("/login", methods=["GET", "POST"])
    def login() -> AnyResponse | tuple[str, int]:
        if request.method == "POST":
            if not access.is_password(request, request.form.get("password", "")):
                return render_template("login.html", problem="That is not the password."), 403
        elif request.method != "GET" or "key" not in request.args:
            return render_template("login.html", problem=""), 200
        elif not links.redeem(request.args["key"]) and not g.session:
            problem = "That link has been used, or has expired."
            return render_template("login.html", problem=problem), 403
        wanted = request.args.get("next", "")
        response = redirect(wanted if _OWN_PATH.fullmatch(wanted) else "/", 303)
        response.set_cookie(
            access.cookie,
            access.log_in(),
            SESSION_SECONDS,
            secure=access.over_tls,
            httponly=True,
            samesite="Lax",
        )
        return response

    @app.post("/logout")
    def logout() -> AnyResponse:
        access.log_out(request)
        response = redirect(url_for("login"), 303)
        response.delete_cookie(access.cookie)
        return response

    return app


def _equip_templates(app: Flask, view: View) -> None:
    def with_choices(**changes: object) -> str:
        """This page's query with other filters, from its first row on."""
        choices = request.args.to_dict() | {"before": None, "page": None} | changes
        return urlencode({key: each for key, each in choices.items() if each})

    templates = app.jinja_env
    equip(templates, view)
    templates.globals["with_choices"] = with_choices
    app.context_processor(lambda: {"alarms": fleet_alarms(view.now).values()})


def _compile_templates(app: Flask, view: View) -> None:
    """Compiling one on a first visit would take most of that visit's time."""
    unused = ("report/", "node/") if view.is_fleet else ("report/",)
    for name in app.jinja_env.list_templates():
        if not name.startswith(unused):
            app.jinja_env.get_template(name)
