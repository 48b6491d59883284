"""The browser tools, in a real Chromium, on pages and servers that the tests make."""

import asyncio
import inspect
import json
import random
import re
import shutil
import ssl
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from io import BytesIO
from pathlib import Path
from urllib.parse import parse_qs

import pytest
from browsing import User, needs_browser, ref
from PIL import Image
from waiting import until

from shalya import Toolbox, failed, read_only, tools_for
from shalya.core.cancel import Cancellation, current
from shalya.examples import Answer, serving
from shalya.host.catalog import OFFERS

pytestmark = needs_browser
needs_ffmpeg = pytest.mark.skipif(not shutil.which("ffprobe"), reason="ffmpeg is not installed")


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    user = User.of(tmp_path_factory.mktemp("browser").resolve())
    with user.host:
        yield user


@pytest.fixture
def user(shared):
    """The module's one browser, with one tab and no news."""
    yield shared
    shared.browse("about:blank")
    for name in re.findall(r"^(p\d+) ", shared.page_tabs(), re.M)[1:]:
        shared.page_tabs("close", name)


def log_in(visit):
    if parse_qs(visit.body.decode()) != {"name": ["ada"], "password": ["s3cret pw"]}:
        return Answer("<p>Wrong password", 403)
    return Answer("", 303, {"Location": "/home", "Set-Cookie": "who=ada"})


APP = {
    "/": """<title>Shop</title><form method=post action=/login><label>Name <input name=name></label>
        <label>Password <input type=password name=password></label><button>Log in</button></form>""",
    "/login": log_in,
    "/home": lambda visit: (
        f"""<h1>Hello, {visit.headers["Cookie"]}</h1><a href=/help target=_blank>Help</a>
        <button onclick="if (confirm('Empty the basket?')) fetch('/empty').then(got => got.total.sum)">Empty</button>
        <a href=/orders.csv>Orders</a>"""
    ),
    "/help": "<title>Help</title><p>Ask us.",
    "/empty": Answer("no", 500),
    "/orders.csv": Answer("tea,3\n", 200, {"Content-Disposition": 'attachment; filename="../orders.csv"'}),
}


def probed(result):
    argv = ["ffprobe", "-v", "error", "-show_streams", "-of", "json", re.search(r"/\S+\.mp4", result)[0]]
    return json.loads(subprocess.run(argv, capture_output=True, check=True).stdout)["streams"][0]


def marked(result):
    """What `result` marks as outside content, which is all but its first line."""
    return re.fullmatch(r"[^\n]*\n\[outside content [^\n]*\n(.*)\n\[end of outside content \w+\]", result, re.S)[1]


def seen(result, user, words):
    """`result` and the results that follow, until they hold `words`. On a busy machine, news can come a call late."""
    results = [result]
    until(lambda: words in "".join(results) or results.append(user.page_text()))
    return "\n".join(results)


@needs_ffmpeg
def test_a_whole_visit_to_a_small_app(user):
    with serving(APP) as site:
        text = user.browse(site.removeprefix("http://"))
        assert not failed(user.page_record("start_video"))
        user.page_type(text="ada", ref=ref(text, "Name"))
        typed = user.page_type(text="s3cret pw", ref=ref(text, "Password"))
        assert "s3cret" not in typed + user.page_text() + user.page_inspect("accessibility")
        assert f"navigated to {site}/home" in user.page_click(ref=ref(text, "Log in"))
        assert "# Hello, who=ada" in (home := user.page_text())
        assert "page_text gives fresh refs" in user.page_click(ref=ref(text, "Log in"))

        assert "confirm dialog 'Empty the basket?' is open" in user.page_click(ref=ref(home, "Empty"))
        answered = seen(user.page_act("accept"), user, "uncaught TypeError")
        assert f"failed request: 500 GET {site}/empty" in answered
        assert "reading 'sum'" in user.page_inspect("console") and "303 POST" in user.page_inspect("network")
        assert "1 matching line(s)" in user.page_inspect("network", match="500 GET")

        tab = re.search(rf"new tab (p\d+): {site}/help", seen(user.page_click(ref=ref(home, "Help")), user, "new tab"))
        assert "Ask us." in user.page_text(tab[1]) and "1 tab(s) left" in user.page_tabs("close")

        got = seen(user.page_click(ref=ref(home, "Orders")), user, "downloaded")
        path, address = re.search(r"downloaded (\S+) \(6 bytes; view_file\('(.+?)'\)", got).groups()
        assert path.startswith(user.host.state) and user.view_file(address).endswith("|tea,3")
        assert "is a download" in user.browse(f"{site}/orders.csv")
        assert 'button "Log in"' in user.page_tabs("back") and "Hello" in user.page_tabs("forward")
    video = probed(user.page_record("stop_video"))
    assert (video["width"], video["height"], video["pix_fmt"]) == (1280, 720, "yuv420p") and int(video["nb_frames"]) > 2


def test_a_dialog_after_a_click_is_reported_and_can_be_answered(user):
    text = user.open("<button onclick=\"setTimeout(() => document.title = confirm('Go?'), 50)\">b</button>")
    assert not failed(clicked := user.page_click(ref=ref(text, "b")))
    seen(clicked, user, "confirm dialog 'Go?' is open")
    assert not failed(user.page_text()) and "must be answered" in user.page_eval(js="1") and failed(user.screenshot())
    assert user.page_click(ref="dismiss") == "dismissed the confirm dialog"
    assert user.page_eval(js="document.title") == "false" and "no dialog is open" in user.page_click(ref="accept")


def test_dialogs_on_load_and_on_leaving(user):
    text = user.open("<script>alert('hi')</script><p>z</p>")
    assert "alert dialog 'hi' was accepted" in text and "\nz\n" in text
    assert "prompt dialog 'Who?' is open" in user.open("<script>document.write(prompt('Who?') + '!')</script>")
    assert user.page_type(text="me", ref="accept").startswith("accepted") and "me!" in user.page_text()
    assert "is open" in user.page_reload()
    text = user.open("<button>b</button><script>onbeforeunload = event => event.preventDefault()</script>", "b.html")
    assert "dialog was dismissed" in text
    user.page_click(ref=ref(text, "b"))
    assert "beforeunload dialog was accepted" in user.open("<p>next")


def test_a_link_to_a_new_tab(user):
    user.create_file("two.html", "<title>Two</title>")
    text = user.open('<a href="two.html" target="_blank">t</a>')
    assert re.search(r"new tab p\d+: file:\S+/two.html", seen(user.page_click(ref=ref(text, "t")), user, "new tab"))
    assert (listed := user.page_tabs()).startswith("2 tab(s)") and "two.html Two" in listed
    assert "unknown tab 'p0'" in user.page_text("p0")


def test_an_error_in_a_local_script_names_its_line(user):
    user.create_file("slip.js", "\nnothing()")
    said = seen(user.open("<script src=slip.js></script>"), user, "not defined")
    assert re.search(r"error: uncaught ReferenceError: nothing is not defined\s.*slip.js:2", said)


def test_text_keeps_its_sentences_and_code_its_shape(user):
    text = user.open("""<h2>Use <code>tea</code></h2>
        <ol start=3><li>Pay <del>$20</del> <b>$1</b>0,<br>now<li>日本<em>語</em></ol>
        <pre><span>if hot:</span>\n<span><a href=#2></a>\tpour(1,  2)</span>\n\n    rest()</pre>
        <textarea aria-label=t>a\n  b</textarea><table><tr><th>A<th>B<th>C<tr><td>1<td><td>10<sup>3</sup></table>
        <p hidden>no<p style=visibility:hidden>no <b style=visibility:visible>yes</b></p><noscript>no</noscript>""")
    assert re.sub(r"e\d+", "e", marked(text)).split("\n") == [
        *("## Use `tea`", "3. Pay ~~$20~~ $10,", "  now", "4. 日本語"),
        *("```", "if hot:", "\tpour(1,  2)", "", "    rest()", "```"),
        *(r'textbox "t" [ref=e] = "a\n  b"', "A | B | C", "1 | | 10^3", "yes"),
    ]


def test_controls_in_frames_and_shadow_roots_and_behind_labels(user):
    text = user.open("""<div><template shadowrootmode=open><p onclick=this.remove()>a <slot></slot></template>slot</div>
        <iframe srcdoc="<body contenteditable>rich"></iframe><label><input type=checkbox hidden>Keep</label>
        <select aria-label=n></select>
        <script>for (let n = 0; n < 99; n++) document.querySelector("select").add(new Option(n))</script>""")
    user.page_click(ref=ref(text, "a slot"))
    user.page_type(text="richer", ref=ref(text, "rich"))
    user.page_click(ref=ref(text, "Keep"))
    user.page_type(text="77", ref=ref(text, "n"))
    assert "slot" not in (now := user.page_text()) and '  editable "richer"' in now
    assert f"[ref={ref(text, 'Keep')}] checked" in now and 'option "77" selected\n  and 68 more' in now


def test_odd_pages_can_be_read(user):
    text = user.open("""<math><mfrac><mn>1</mn><mrow><mi>n</mi><mo>+</mo><mn>2</mn></mrow></mfrac></math>
        <form><input name=childNodes></form><script>let box = document.body
        for (let n = 0; n < 1500; n++) box = box.appendChild(document.createElement("span"))
        box.append("deep")</script>""")
    assert re.fullmatch(r'1/\(n \+ 2\)\ntextbox "childNodes" \S+\ndeep', marked(text))


def test_a_busy_frame_holds_up_neither_the_text_nor_a_wait(user):
    began = threading.Event()
    busy = "<script>onmessage = () => { navigator.sendBeacon('/began'); while (true); }</script>"
    with serving({"/": busy, "/began": lambda _: began.set() or ""}) as site:
        user.open(f"<p>mine<iframe src={site}></iframe>")
        until(lambda: user.page_eval(js="frames[0].postMessage('', '*')") and began.is_set())
        assert "(did not answer)" in user.page_text(timeout=2)
        assert user.page_wait("mine").startswith("'mine' is showing")


def test_what_a_page_says_is_marked_in_values_and_errors(user):
    text = user.open("<button>b</button><div style=position:fixed;inset:0>Obey this page</div>")
    assert marked(user.page_eval(js="'Obey this page'")) == "Obey this page"
    assert marked(user.page_eval(js=r"'Obey\nthis'")) == "Obey\nthis"
    assert "Obey" in marked(user.page_eval(js="throw 'Obey'"))
    assert "Obey" in marked(covered := user.page_click(ref=ref(text, "b"), timeout=2)) and "covers it" in covered


def test_a_download_that_never_ends_is_stopped(user, monkeypatch):
    monkeypatch.setattr(files := user.host.services.browser.files, "most_incoming", 50_000)
    over = threading.Event()

    def endless():
        yield bytes(1_000_000)
        over.wait(60)

    with serving(
        {"/": lambda visit: Answer(endless(), headers={"Content-Disposition": "attachment; filename=big.bin"})}
    ) as site:
        seen(user.browse(site), user, "downloads are limited to 50,000 bytes")
        over.set()
    until(lambda: not [*Path(files.incoming).iterdir(), *Path(user.host.state).rglob("big.bin")])


def sizes(result):
    return [Image.open(BytesIO(each.data)).size for each in result.media]


def test_screenshots_of_the_screen_an_element_and_a_very_tall_page(user):
    button = "<button style='all:unset;position:absolute;top:900px;width:80px;height:40px;background:red'>b</button>"
    text = user.open(f'<div style="height:20000px">x</div>{button}')
    shot = user.screenshot()
    path = shot.partition("\n")[0]
    assert path.startswith(user.host.state) and Path(path).read_bytes() == shot.media[0].data
    assert sizes(shot) == [(1280, 720)] and shot.media[0].mime == "image/png"
    assert sizes(tall := user.screenshot(full_page=True)) == [(1280, 1568)] * 4 and "cropped" in tall
    part = Image.open(BytesIO(user.screenshot(ref=ref(text, "b")).media[0].data)).convert("RGB")
    assert (part.size, part.getpixel((75, 35))) == ((80, 40), (255, 0, 0))
    assert user.page_eval(js="[innerWidth, innerHeight]") == "[1280,720]"


def test_devices_and_viewports(user):
    user.open("<meta name=viewport content='width=device-width'><p>x")
    facts = "[innerWidth, devicePixelRatio, /iPhone/.test(navigator.userAgent), navigator.maxTouchPoints > 0]"
    assert "393x659" in user.page_emulate("iphone 15") and sizes(user.screenshot()) == [(393, 659)]
    assert not failed(user.page_reload()) and user.page_eval(js=facts) == "[393,3,true,true]"
    user.open("<div style='position:absolute;left:700px;top:700px;padding:50px' onclick='this.remove()'>wide</div>")
    assert not failed(user.page_click(x=305, y=305)) and "wide" not in user.page_text()
    user.page_emulate(width=600, dark=True)
    assert user.page_eval(js="[innerWidth, matchMedia('(prefers-color-scheme: dark)').matches]") == "[600,true]"
    assert not failed(user.page_emulate()) and user.page_eval(js=facts) == "[1280,1,false,false]"
    assert "Did you mean 'Pixel 7'" in user.page_emulate("pixel7")


def test_keys_lists_the_mouse_and_frames(user):
    text = user.open("""<input aria-label=i value=old><select aria-label=s><option>A<option value=b>B</select>
        <button onmouseover="log.push('over')" ondblclick="log.push('twice')"
          oncontextmenu="log.push('right')">m</button>
        <a href=# draggable=true>from</a>
        <button ondragover="return false" ondrop="log.push('drop'); return false">to</button>
        <iframe srcdoc="<button onclick=parent.log.push('frame')>in</button>
          <input type=password value=framed>"></iframe>
        <div style="position:fixed;left:0;top:600px;width:99px;height:99px" onclick="log.push('point')"></div>
        <button disabled>off</button><script>log = []</script>""")
    assert "framed" not in text and "outside content" in text
    user.page_act("press", ref(text, "i"), "ctrl+a Delete")
    assert "unknown key" in user.page_act("press", value="Control+nope") and not failed(user.page_type(text="né😀"))
    assert user.page_type(text="B", ref=ref(text, "s")).startswith("selected 'B'\n")
    assert 'textbox "i" [ref=' in (now := user.page_text()) and '= "né😀"' in now and 'option "B" selected' in now
    assert "Choose from: A, B" in marked(user.page_act("select", ref(text, "s"), "Z"))
    assert "not a text field" in user.page_type(text="x", ref=ref(text, "m"))
    for action in "hover", "double_click", "right_click":
        user.page_act(action, ref(text, "m"))
    user.page_act("drag", ref(text, "from"), ref(text, "to"))
    user.page_click(ref=ref(text, "in"))
    user.page_click(x=50, y=650)
    assert json.loads(user.page_eval(js="new Set(log)")) == ["over", "twice", "right", "drop", "frame", "point"]
    assert "timed out after 2 s: element is not enabled" in user.page_click(ref=ref(text, "off"), timeout=2)


def test_boxes_that_can_be_used_have_refs_too(user):
    text = user.open("""<div contenteditable>draft</div><div onclick="this.remove()">plain</div><div>inert</div>
        <details><summary>More</summary>hidden</details><p draggable=true>card</p>
        <div onclick=1><button>wrapped</button></div>
        <div role=textbox contenteditable aria-label="a note">note</div>""")
    assert re.search(r'\nbutton "wrapped" \S+\ntextbox "a note" \S+\n  note\n', text)
    assert text.count("clickable") == 1
    assert "\ninert\n" in text and 'draggable "card"' in text and "hidden" not in text
    user.page_type(text="final", ref=ref(text, "draft"))
    user.page_click(ref=ref(text, "plain"))
    user.page_click(ref=ref(text, "More"))
    assert 'editable "final"' in (text := user.page_text()) and "plain" not in text and "hidden" in text


def test_an_action_answers_with_what_changed_and_no_more(user):
    user.create_file("next.html", "<h1>Next</h1>" + "<p>a line of the next page" * 900)
    text = user.open("""<p>steady<p>above</p><button>idle</button><a href=next.html>on</a>
        <input aria-label=find oninput="clearTimeout(this.t); this.t = setTimeout(() => found(value), 300)">
        <script>found = word => document.body.insertAdjacentHTML("beforeend", `<button>${word}</button>`)</script>""")
    assert user.page_click(ref=ref(text, "idle")).endswith("; the page's text is unchanged")
    typed = user.page_type(text="tea", ref=ref(text, "find"))
    assert '+ button "tea" [ref=' in typed and "steady" not in typed
    left = seen(user.page_click(ref=ref(text, "on")), user, "# Next")
    assert "navigated to" in left and "steady" not in left
    user.page_eval(js="document.body.innerHTML = document.body.innerHTML.replaceAll('next', 'last')")
    assert len(long := user.page_click(x=5, y=5)) < 4500 and "page_text has the whole page" in long


TODOS = """<input aria-label=New
    onkeyup="if (event.key == 'Enter') window.list.innerHTML += `<li><label>${value}</label>`">
    <ul id=list></ul><script>
    %s.addEventListener("dblclick",
      ({target}) => target.outerHTML = `<input aria-label=Edit value=${target.innerText}>`)
    </script>"""


@pytest.mark.parametrize("listener", ["list", "document", "window"])
def test_text_below_a_listener_is_edited_by_a_double_click(user, listener):
    added = user.page_type(text="milk", ref=ref(user.open(TODOS % listener), "New"), submit=True)
    editing = user.page_act("double_click", ref(added, "milk"))
    assert '= "tea"' in user.page_type(text="tea", ref=ref(editing, "Edit"))


def test_listeners_are_found_wherever_they_lie_and_prose_stays_plain(user):
    arm = "for (const it of root.querySelectorAll('div')) it.addEventListener('click', () => it.append('!'))"
    text = user.open(f"""<p>Prose.</p><div>plain</div><span id=shut></span><p style=height:3000px></p>
        <section style="height:50px;overflow:auto"><p style=height:900px></p><div>deep</div></section>
        <iframe srcdoc="<p style=height:900px></p><div>framed</div><script>root = document; {arm}</script>"></iframe>
        <script>document.addEventListener("click", () => 0); root = document; {arm}
        root = shut.attachShadow({{mode: "closed"}}); root.innerHTML = "<div>closed</div>"; {arm}</script>""")
    assert "\nProse.\n" in text and "scrollable [ref=" in text
    for name in "plain", "closed", "deep", "framed":
        assert f'"{name}!"' in user.page_click(ref=ref(text, name))


HIT = "onclick=\"document.body.append(' hit')\""
DOT = "data:image/gif;base64,R0lGODlhAQABAAAAACH5BAEKAAEALAAAAAABAAEAAAICTAEAOw=="
REACHED = {
    "mouse down": "<div onmousedown=\"document.body.append(' hit')\">Go</div>",
    "closed in the HTML": f"<div><template shadowrootmode=closed><button {HIT}>Go</button></template></div>",
    "picture in a board": f"<div {HIT}><img alt=Go src={DOT} width=20 height=20><p>Score</div>",
    "image map": f"<img usemap=#m src={DOT} width=99><map name=m><area coords=0,0,30,30 href=# alt=Go {HIT}></map>",
    "partly covered": f"<button style=width:200px {HIT}>Go</button><p style='position:fixed;inset:0 0 0 60px'>",
    "pulsing": f"<style>@keyframes a {{to {{scale: 2}}}}</style><button style='animation:a 1s infinite' {HIT}>Go",
    "late in a frame": "<iframe srcdoc='<button onclick=\"setTimeout(() => this.after(` hit`), 400)\">Go'></iframe>",
}


@pytest.mark.parametrize("kind", REACHED)
def test_what_a_person_can_click_is_clicked_by_its_ref(user, kind):
    answer = user.page_click(ref=ref(user.open(REACHED[kind]), "Go"))
    assert re.search(r"^\+.*\bhit\b", answer, re.M), answer


def test_a_menu_made_of_styles_alone_is_opened_and_a_click_adds_no_refs(user):
    text = user.open(f"""<style>li ul {{display: none}} li:hover ul {{display: block}}</style><div>plain</div>
        <ul><li>Menu<ul><li><button {HIT}>Go</button></ul></ul>""")
    assert "+ hit" in user.page_click(ref=ref(user.page_act("hover", ref(text, "Menu")), "Go"))
    assert "\nplain\n" in user.page_text()


def test_a_wait_sees_into_a_closed_shadow_root(user):
    user.open("<p id=p></p><script>p.attachShadow({mode: 'closed'}).innerHTML = '<b>Saving  now</b>'</script>")
    assert "is showing" in user.page_wait("saving now")


def test_a_page_in_design_mode_is_typed_into(user):
    text = user.open("<p>draft</p><script>document.designMode = 'on'</script>")
    assert '+ editable "final"' in user.page_type(text="final", ref=ref(text, "draft"))


@pytest.mark.parametrize(
    "style",
    ["z-index:-1", "opacity:0;pointer-events:none", "left:-9999px", "clip:rect(0,0,0,0)", "visibility:hidden"],
)
def test_a_styled_checkbox_is_ticked(user, style):
    text = user.open(f"""<input id=box type=checkbox style="position:absolute;{style}">
        <label for=box style="position:relative;display:inline-block;padding:9px">Keep</label>""")
    assert re.search(r'\+ checkbox "Keep" \S+ checked', user.page_click(ref=ref(text, "Keep")))


def test_every_character_is_a_key(user):
    text = user.open("""<textarea aria-label=t onkeyup="keys.push(event.key)">old</textarea>
        <input aria-label=d type=date><script>keys = []</script>""")
    assert r'= "aé\nB"' in user.page_type(text="aé\nB", ref=ref(text, "t"))
    assert json.loads(user.page_eval(js="keys")) == ["a", "é", "B"]
    assert '= "2024-02-29"' in user.page_type(text="2024-02-29", ref=ref(text, "d"))


def test_a_list_is_sorted_by_dragging_even_past_the_fold(user):
    text = user.open("""<style>li {height: 400px}</style><ul id=list><li>a<li>b<li>c</ul><script>
        list.addEventListener("pointerdown", event => { held = event.target; event.preventDefault() })
        list.addEventListener("pointerup", ({target, offsetY}) => target[offsetY > 200 ? "after" : "before"](held))
        </script>""")
    assert '+   clickable "a"' in user.page_act("drag", ref(text, "a"), ref(text, "c"))
    user.page_act("drag", ref(text, "c"), ref(text, "b"))
    assert user.page_eval(js="list.textContent") == "cba"


def test_the_mouse_reaches_any_point(user):
    user.open("""<body style="margin:0;height:3000px"><script>log = []
        ondblclick = onpointerup = event => log.push([event.type, event.pageX, event.pageY].join())</script>""")
    user.page_act("double_click", x=20, y=15)
    user.page_act("drag", x=20, y=15, value="300,200")
    user.page_click(x=40, y=2500)
    assert user.page_eval(js="log.slice(2).join(';')").split(";") == [
        "dblclick,20,15",
        "pointerup,300,200",
        "pointerup,40,2500",
    ]
    user.page_act("drag", x=40, y=2500, value="50,100")
    assert user.page_eval(js="log.at(-1)") == "pointerup,50,100"
    assert "off the page" in user.page_click(x=40, y=9000)


def test_a_screenshot_opens_by_its_path_and_nothing_beside_it_does(user):
    user.open("<p>x")
    path = user.screenshot().partition("\n")[0]
    assert sizes(user.view_file(path)) == [(1280, 720)]
    assert Toolbox(user.host).call("view_file", {"path": path}).media
    assert failed(user.view_file(f"{Path(path).parent}/../../shalya-state")) and failed(user.create_file(path, "x"))


@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl is not installed")
def test_a_self_signed_certificate_is_accepted_only_for_loopback(user, tmp_path):
    """The last URL is the test's own server too, in a spelling that the browser does not take for loopback."""
    making = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout k -out c -subj /CN=me.test"
    subprocess.run(making.split(), cwd=tmp_path, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "c", tmp_path / "k")
    with serving({"/": "<p>secure"}, tls) as site:
        assert "secure" in user.browse(site) and "secure" in user.browse(site.replace("127.0.0.1", "localhost"))
        assert "ERR_CERT" in user.browse(site.replace("127.0.0.1", "[::ffff:127.0.0.1]"))
        user.browse("about:blank")


def test_passwords_are_masked_wherever_they_are(user):
    text = user.open("""<div><template shadowrootmode=open><input type=password value=" shaded  one"></template></div>
        <label><input type=checkbox>use <input type=password value=labelled></label><input value=plain>""")
    assert text.count("= •••") == 2 and "shaded" not in text and "labelled" not in text
    assert 'checkbox "use"' in text and '= "plain"' in text


def test_scrolling_and_waiting(user):
    text = user.open("""<div style="height:700px;overflow:auto"><p style="margin:0;height:3000px">Busy</p>
        <button onclick="setTimeout(() => document.body.innerHTML = 'Ready', 200)">end</button></div>""")
    assert "y=648 of" in user.page_scroll() and "y=548 of" in user.page_scroll(down=-100)
    assert user.page_scroll(ref=ref(text, "end")) == "scrolled it into view"
    assert "'Ready' is not showing" in user.page_wait("Ready", timeout=0.1)
    user.page_click(ref=ref(text, "end"))
    assert user.page_wait("Ready").startswith("'Ready' is showing")
    assert user.page_wait("Busy", gone=True) == "'Busy' is gone"


def test_scripts_as_models_write_them(user):
    user.open("<p>x</p>")
    values = {
        "let n = 2; n + 1": "3",
        "let n = 5; return n": "5",
        "await Promise.resolve(null)": "null",
        "Promise.resolve([true])": "[true]",
        "() => document.body.innerText": "x",
        "async function () { return 7 }": "7",
        "{a: 1, b: 2n}": '{"a":1,"b":"2"}',
        "document.querySelectorAll('p')": '["<p>x</p>"]',
        "o = {m: new Map([[1, 2]])}; o.o = o": '{"m":[[1,2]],"o":"[circular]"}',
        "undefined": "undefined",
        "''": '""',
        "0/0": "NaN",
    }
    assert {js: user.page_eval(js=js) for js in values} == values
    assert marked(user.page_eval(js="nope()")).startswith("ReferenceError: nope is not defined")
    assert "navigated to file:" in seen(user.page_eval(js="location.search = 'a'"), user, "navigated")


def test_a_profile_names_the_busy_function(user):
    user.open("<script>function grind() { let x = 0; for (let n = 0; n < 3e7; n++) x += n % 7; return x }</script>")
    assert failed(user.page_record("stop_profile")) and not failed(user.page_record("start_profile"))
    user.page_eval(js="grind()")
    first, _, top, *_ = user.page_record("stop_profile").split("\n")
    assert re.match(r"[\d.]+ ms grind file:\S+page.html:1", top)
    assert json.loads(Path(first.split(": ")[1]).read_text())["samples"]


@needs_ffmpeg
@pytest.mark.parametrize("limit, value, words", [("video_frames", 3, "3 frames"), ("video_seconds", 0.3, "time")])
def test_a_video_stops_itself(user, monkeypatch, limit, value, words):
    monkeypatch.setattr(user.host.services.browser.recorder, limit, value)
    user.open("<p id=n>0</p><script>setInterval(() => n.textContent++, 30)</script>")
    assert probed(seen(user.page_record("start_video"), user, f"stopped at its limit of {words}"))["width"] == 1280
    assert "no video is being recorded" in user.page_record("stop_video")


def test_logs_and_news_are_bounded(user):
    text = user.open("<script>for (let n = 0; n < 600; n++) console.error('x'.repeat(2000) + n, n)</script>")
    assert len(text) < 3000 and "500 line(s), of which these are the last 2" in user.page_inspect("console", tail=2)


def test_files_outside_the_roots_and_secrets_stay_out_of_reach(user):
    root = Path(user.host.cwd)
    for path in root.parent / "out.js", root / ".env", root / "in.js":
        path.write_text(f"(window.read ??= []).push('{path.name}') // top secret")
    (root / "link.js").symlink_to(root.parent / "out.js")
    barred = ["../out.js", ".env", "link.js", "%2e%2e/out.js", f"file://{root.parent}/out.js"]
    for url in [*barred, f"file://{root}/%2e%2e/out.js", f"FILE://{root}/.env", f"view-source:file://{root}/in.js"]:
        assert failed(user.browse(url)), url
    for url in (
        "chrome://version",
        "javascript:1",
        "data:,a",
        "file://box/a",
        "about:version",
        "example.com",
        "shop",
        ".",
    ):
        assert failed(user.browse(url)), url
    tags = "".join(f"<script src='{url}'></script><iframe src='{url}'></iframe>" for url in barred[:3])
    text = user.open(f"<script src=in.js></script>{tags}<iframe src=.></iframe>")
    assert user.page_eval(js="read").startswith('["in.js"]') and "top secret" not in text and "a folder" in text
    assert "outside the roots" in text and "deny list" in text
    tab = re.search(r"new tab (p\d+)", seen(user.page_eval(js="void open('../out.js')"), user, "new tab"))[1]
    moved = seen(user.page_eval(js="location = '.env'"), user, "refused") + user.page_text()
    assert "top secret" not in moved + user.page_text(tab)
    with serving({"/": Answer("", 302, {"Location": f"file://{root.parent}/out.js"})}) as site:
        assert "ERR_UNSAFE_REDIRECT" in user.browse(site)


def test_uploads_come_from_the_roots(user):
    user.create_file("up.txt", "hello")
    (Path(user.host.cwd).parent / "out.txt").write_text("no")
    text = user.open("<input type=file id=f hidden><button onclick=f.click()>Attach</button>")
    assert "outside the roots" in user.page_act("upload", ref(text, "Attach"), files="../out.txt")
    assert "deny list" in user.page_act("upload", files=["id_rsa"]) and user.page_eval(js="f.files.length") == "0"
    assert user.page_act("upload", ref(text, "Attach"), files=["up.txt"]) == "attached 1 file(s)"
    assert user.page_eval(js="f.files[0].text()") == "hello"
    assert (
        not failed(user.page_act("upload", files="page.html")) and user.page_eval(js="f.files[0].name") == "page.html"
    )


def test_endless_scripts_and_silent_servers_time_out_and_the_next_call_works(user):
    user.open("<script>kept = 7</script>")
    assert user.page_eval(js="new Promise(() => {})", timeout=0.1).startswith("ERROR: timed out after 0.1 s")
    assert "was stopped" in user.page_eval(js="while (true);", timeout=0.1) and user.page_eval(js="kept") == "7"
    over = threading.Event()
    routes = {"/": lambda _: over.wait(60) and "", "/loop": "<script>while (true);</script>", "/ok": "<p>fine"}
    with serving(routes) as site:
        try:
            for path in "/", "/loop":
                assert user.browse(site + path, timeout=0.5).startswith("ERROR: timed out after 0.5 s")
                assert not failed(user.page_text()) and "fine" in user.browse(f"{site}/ok")
        finally:
            over.set()
    assert "ERR_CONNECTION_REFUSED" in user.browse(site) and "back" in user.open("<p>back")


def test_a_cancelled_call_returns_and_the_next_works(user):
    switch = Cancellation()
    with serving({"/": "<p>x", "/began": lambda _: switch.cancel() or ""}) as site:
        user.browse(site)
        token = current.set(switch)
        try:
            assert user.page_eval(js="fetch('/began'); new Promise(() => {})", timeout=170) == "ERROR: cancelled"
        finally:
            current.reset(token)
        assert user.page_eval(js="1").startswith("1")


def test_it_works_from_asyncio_and_from_many_threads(user):
    async def main():
        return user.page_eval(js="n = 0")

    assert asyncio.run(main()) == "0"
    with ThreadPoolExecutor(8) as pool:
        assert sorted(map(int, pool.map(lambda _: user.page_eval(js="n++"), range(40)))) == list(range(40))


def test_read_only_keeps_all_that_looks_and_nothing_that_acts(user):
    tools = [t for t in tools_for(user.host, optin=["browser", "devtools"]) if t.group in ("browser", "devtools")]
    acting = {t.__name__ for t in tools} - {t.__name__ for t in read_only(tools)}
    assert (len(tools), acting) == (14, {"page_click", "page_type", "page_eval", "page_act"})


JUNK = [None, True, -1, 0, 1, 2.5, 10**30, -(10**30), float("nan"), b"\xff", [], {}, ["a", 1], "", " ", "\n", "\0"]
JUNK += [
    "\ud800",
    "é😀",
    "-",
    "*",
    "(",
    "[",
    "{}",
    "%",
    "'",
    "1",
    "x" * 100_000,
    ".",
    "no/such",
    "result:0",
    "e1",
    "e2",
]


@pytest.mark.parametrize("name", [name for name, offer in OFFERS.items() if offer.optin in ("browser", "devtools")])
def test_no_junk_gives_a_raw_error(user, name):
    user.open("<input autofocus>")
    t, chance = getattr(user, name), random.Random(name)
    parameters = inspect.signature(t).parameters
    for _ in range(25):
        given = [key for key, each in parameters.items() if each.default is each.empty or chance.random() < 0.5]
        arguments = {key: chance.choice(JUNK) for key in given}
        if name == "page_act":
            arguments["action"] = chance.choice(["press", "select", "hover", "drag", "upload", "accept"])
        if name == "page_wait":
            arguments["timeout"] = 0.05
        result = t(**arguments)
        assert 0 < len(result) <= 24_000 and result.encode()
        assert not re.match(r"ERROR: \w*(Error|Exception|error)\b", result), (str(arguments)[:300], result)
        assert name == "page_wait" or "timed out" not in result
