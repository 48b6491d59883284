"""Memory through its tools: filing, browsing, searching, asking, the file's safety, and moving documents about."""

import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import tempfile
import threading
from argparse import Namespace
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from waiting import until

from shalya import ToolError, failed, read_only, tools_for
from shalya.cli import commands
from shalya.core.cancel import Cancellation, current
from shalya.core.options import missing_extra
from shalya.examples import serving
from shalya.memory import Document, Match, Section, Vault
from shalya.memory.store import LONGEST, split

# Each test has a new home folder, and the model should be downloaded only once.
os.environ.setdefault("HF_HOME", str(Path(__file__).parents[1] / ".tools/huggingface"))

MANUAL = """Read this first.

# Shop
## Tax
Twenty per cent on everything but books.
```sh
# not a heading
```
## Shipping
Parcels leave on Fridays.

Returns
-------
Thirty days.
"""


@pytest.fixture
def path(tmp_path):
    return tmp_path / "memory.db"


@pytest.fixture
def project(make, path):
    return make(memory=path)


def refs(result):
    return [line.split()[0] for line in result.splitlines() if line.startswith("doc_")]


def sql(path, statement):
    with closing(sqlite3.connect(path)) as db, db:
        return db.execute(statement).fetchall()


def test_browsing_goes_from_documents_to_headings_to_a_section(project):
    assert project.memory_read() == "memory is empty"
    assert project.remember(MANUAL, "Manual", "shop, rules", "manual") == "remembered doc_1 Manual"
    assert (
        project.memory_read().startswith("doc_1 Manual (") and "key: manual; tags: shop, rules" in project.memory_read()
    )
    headings = [
        "doc_1#1 … Read this first.",
        "doc_1#2 Shop",
        "doc_1#3   Tax",
        "doc_1#4   Shipping",
        "doc_1#5   Returns",
    ]
    assert project.memory_read("doc_1").splitlines()[1:] == headings
    assert project.memory_tree("manual") == project.memory_read("doc_1")
    assert project.memory_read("doc_1#4") == "## Shipping\nParcels leave on Fridays."
    assert project.memory_read("doc_1#3").endswith("# not a heading\n```")
    assert "has sections 1 to 5" in project.memory_read("doc_1#6") and "no document" in project.memory_read("doc_2")
    assert project.memory_search("parcel") == "doc_1#4 Manual > Shop > Shipping\n  Parcels leave on Fridays."


def test_a_key_replaces_and_an_id_is_never_used_again(project):
    project.remember("We deploy on Monday.", key="issue#1")
    assert project.remember("We deploy on Friday.", key="issue#1") == "replaced doc_1 We deploy on Friday."
    assert refs(project.memory_search("monday")) == [] and "Friday" in project.memory_read("issue#1")
    assert "only a whole document" in project.memory_forget("doc_1#1")
    assert project.memory_forget("issue#1") == "forgot doc_1" and failed(project.memory_forget("doc_1"))
    assert project.remember("Something else").startswith("remembered doc_2")


def test_an_id_serves_as_a_key_and_no_key_can_hide_behind_an_id(project):
    project.remember("We deploy on Monday.", key="note:deploy")
    assert project.remember("We deploy on Friday.", key="doc_1") == "replaced doc_1 We deploy on Friday."
    assert refs(listing := project.memory_read()) == ["doc_1"] and "key: note:deploy" in listing
    assert failed(project.remember("Too soon", key="doc_2")) and failed(project.remember("A part", key="doc_1#1"))


def test_a_note_without_a_title_is_not_shown_twice(project):
    project.remember(
        note := "The nightly job copies every invoice to cold storage, and then mails a summary to finance."
    )
    assert project.memory_search("invoice") == f"doc_1#1 {note}"


@given(st.lists(st.sampled_from(["# a", "## b", "```", "---", "===", "", "x" * 1700, "word " * 400, "é"])))
def test_sections_are_short_and_lose_nothing(lines):
    sections = split(text := "\n".join(lines))
    assert "".join(each.text for each in sections) == text and all(len(each.text) <= LONGEST for each in sections)


def test_the_end_of_a_giant_section_is_found_and_shown(project):
    project.remember("# Log\n" + "nothing to report " * 20_000 + "the walrus arrived")
    found = project.memory_search("walrus")
    assert "the walrus arrived" in found and len(found) < 400
    assert project.memory_read(refs(found)[0]).endswith("arrived")
    assert project.memory_read("doc_1#1").endswith("[goes on in doc_1#2]")


NOTES = {
    "The servers were restarted nightly.": ["restarting server", "RESTARTS"],
    "Le café de Łódź, Straße 5": ["cafe", "CAFE\u0301", "lodz", "strasse"],
    "The resume is ready.": ["résumé"],
    "数据库每天晚上备份，我的猫在看。": ["备份", "数据库什么时候备份？", "猫"],
    "東京の会議はサーバーの移行について。": ["会議", "東京で会議がありますか", "ｻｰﾊﾞｰ"],
    "서울에서 회의가 있습니다": ["회의"],
    "हिन्दी में टिप्पणी": ["टिप्पणी"],
    "Ёлка стоит дома": ["ЕЛКА", "ёлками"],
    "Authentication der Datenbanken": ["auth", "Datenbank"],
    "Call parseHTTPHeader() first.": ["parse_http_header", "http header", "parsehttpheader"],
    "MAX_RETRY_COUNT is in app/config.py": ["maxRetryCount", "retries", "config.py"],
    "PostgreSQL needs --no-owner": ["postgresql", '"--no-owner', "owner* AND (NOT", "head:owner^ NEAR/2 {"],
}


def test_search_copes_with_forms_accents_scripts_identifiers_and_punctuation(project):
    ids = {text: project.remember(text).split()[1] for text in NOTES}
    for text, queries in NOTES.items():
        for query in queries:
            assert refs(project.memory_search(query))[:1] == [f"{ids[text]}#1"], query
    for query in "*", '"', "()", "\0\ud800", "京都", "what is the zebra?", "auth zebra":
        assert project.memory_search(query).startswith("nothing in memory matches"), query


def test_any_word_matches_and_more_words_rank_higher(project):
    for text in "red wine", "red fox in the snow", "blue sky", "green tea", "white snow", "black ink":
        project.remember(text, title="Note", tags=["drink"] * ("tea" in text))
    found = refs(project.memory_search("red fox snow"))
    assert found[0] == "doc_2#1" and sorted(found[1:]) == ["doc_1#1", "doc_5#1"]
    assert refs(project.memory_search("red fox snow", limit=1)) == ["doc_2#1"]
    assert refs(project.memory_search("drinks")) == ["doc_4#1"]


def test_forgetting_leaves_no_trace_in_the_file(project, path):
    for n in range(30):
        project.remember(f"# Note {n}\nordinary words {n}" if n != 9 else "# Zanzibar\nquokkaword " * 900, key=f"k{n}")
    assert b"quokkaword" in path.read_bytes()
    project.memory_forget("k9")
    assert os.listdir(path.parent) == ["memory.db"]
    assert b"uokkaword" not in (data := path.read_bytes().lower()) and b"anzibar" not in data
    assert len(refs(project.memory_search("ordinary", 100))) == 29


def test_each_project_has_a_private_vault_made_at_the_first_write(make, home):
    one, other = make(memory=True), make(memory=True)
    assert (
        one.memory_read() == "memory is empty" and one.list_watches() == "no watches" and not list(home.rglob("*.db"))
    )
    one.remember("only here")
    (file,) = home.rglob("*.db")
    assert (file.stat().st_mode & 0o777, file.parent.stat().st_mode & 0o777) == (0o600, 0o700)
    assert other.memory_read() == "memory is empty" and not os.listdir(one.root)
    again = make(root=one.root, memory=(vault := Vault()))
    assert "only here" in again.memory_read() and vault.path == str(file)


def test_a_vault_that_was_handed_in_outlives_the_host(make, path):
    with Vault(path) as vault:
        (project := make(memory=vault)).remember("kept")
        project.host.close()
        assert [each.title for each in vault.documents()] == ["kept"]


def test_a_read_only_set_cannot_write_to_memory(project):
    kept = {t.__name__ for t in read_only(tools_for(project.host)) if t.group in ("memory", "watch")}
    assert kept == {"memory_search", "memory_read", "list_watches"}


def test_a_saved_page_is_replaced_and_stays_outside_content(project):
    for text in "old prices", "new prices":
        assert project.host.services.memory.save_page("https://example.com/a#1", "Prices", text) == "doc_1"
    results = project.memory_read(), project.memory_read("doc_1"), project.memory_read("doc_1#1")
    assert all("outside content" in each.lower() for each in (*results, project.memory_search("prices")))
    project.remember("My own note on prices, which is rather longer than the page.")
    assert project.memory_search("prices").splitlines()[-1].startswith("doc_2#1 My own")
    assert "new prices" in project.memory_read("https://example.com/a#1") and not refs(project.memory_search("old"))


def test_reading_a_page_again_replaces_it_but_never_a_note_about_it(make, path):
    project = make(memory=path, allow_hosts=["127.0.0.1"])
    with serving({"/": "<p>Tea costs 3</p>", "/green": "<p>Sencha costs 5</p>"}) as url:
        assert all("saved to memory as doc_1" in project.read_url(url + end) for end in ("", "/", "/#prices"))
        project.remember("Too dear for us", key=f"{url}/green")
        assert all("saved to memory as doc_3" in project.read_url(f"{url}/green") for _ in range(2))
        assert "Too dear" in project.memory_read(f"{url}/green") and "Sencha" in project.memory_read("doc_3")
        project.memory_forget("doc_1")
        harmless = {t.__name__: t for t in read_only(tools_for(project.host))}
        assert "Tea costs" in project.read_url(url, remember=False) and "Tea costs" in harmless["read_url"](url)
    assert refs(project.memory_read()) == ["doc_3", "doc_2"]


def test_another_store_can_stand_in(make):
    class Shelf:
        kept = {}

        def save(self, document, text):
            self.kept[document.key] = document._replace(id=document.key), text
            return self.find(document.key)

        def find(self, name):
            return self.kept.get(name, [None])[0]

        def documents(self):
            return [document for document, _ in self.kept.values()]

        def sections(self, id):
            return [Section(1, (), self.kept[id][1])]

        def search(self, query, limit=8, document=""):
            return [Match(each, self.sections(each.id)[0]) for each, text in self.kept.values() if query in text]

        def forget(self, id):
            del self.kept[id]

    project = make(memory=Shelf())
    assert project.remember("green tea", "Tea", key="tea") == "remembered tea Tea"
    assert (project.memory_search("green"), project.memory_read("tea#1")) == ("tea#1 Tea\n  green tea", "green tea")
    assert project.memory_forget("tea") == "forgot tea"
    assert "watch" not in {t.group for t in tools_for(project.host, optin="all")}
    assert "cannot keep watches" in project.host.why("list_watches") and project.host.poll_watches() == []
    with pytest.raises(TypeError, match="lacks save"):
        make(memory=object())


def test_asking_cites_sections_and_spares_the_model_when_nothing_is_relevant(make, path):
    prompts = []
    project = make(memory=path, llm=lambda prompt, **_: prompts.append(prompt) or "Fridays [doc_1#4], [doc_7#1].")
    project.remember(MANUAL, "Manual")
    project.remember("It is what it is, and that is the end of the parcels, which take long.")
    for question in "What is the capital of Peru?", "How long does a marathon take?", "What is it?", "?":
        assert project.ask_memory(question).startswith("nothing in memory is relevant")
    assert not prompts
    answer = project.ask_memory("When do parcels leave?", document="doc_1")
    assert "Sources:\ndoc_1#4 Manual > Shop > Shipping\n[doc_7#1 is not among" in answer
    assert "[doc_1#4] Manual\n## Shipping" in prompts[0] and "doc_2" not in prompts[0] and "Twenty" not in prompts[0]


def test_the_model_may_be_async_or_fail(make, path):
    async def llm(prompt, **_):
        return "Fridays."

    make(memory=path).remember(MANUAL)
    assert "Fridays.\n\nIt cited nothing. It read:\ndoc_1#4" in make(memory=path, llm=llm).ask_memory("parcels")
    assert make(memory=path, llm=lambda *_, **__: 1 / 0).ask_memory("parcels").startswith("ERROR: the model failed")


def spoil(path, how):
    with Vault(path) as vault:
        for n in range(40):
            vault.save(Document(), f"note {n} " + "words and more words " * 100)
    data = path.read_bytes()
    if how in ("newer", "foreign"):
        sql(path, "PRAGMA user_version = 7" if how == "newer" else "PRAGMA application_id = 0")
    else:
        middle = len(data) // 8192 * 4096
        holed = data[:middle] + b"\xff" * 40_960 + data[middle + 40_960 :]
        path.write_bytes({"text": b"Dear all,\n" * 500, "byte": b"x", "cut": data[:middle], "holed": holed}[how])


@pytest.mark.parametrize(
    ("how", "said"),
    [("newer", "has format 7, and this shalya reads 1"), ("foreign", "not a vault")]
    + [(how, "is damaged") for how in ("text", "byte", "cut", "holed")],
)
def test_a_file_that_is_not_a_sound_vault_is_reported_and_left_alone(make, path, how, said):
    spoil(path, how)
    before, project = path.read_bytes(), make(memory=path)
    for result in project.remember("new"), project.watch("x", "remind"), project.memory_search("words", 100):
        assert failed(result) and said in result and str(path) in result
    project.host.close()
    assert path.read_bytes() == before and os.listdir(path.parent) == [path.name]


def test_damage_found_midway_stops_writes_until_the_file_is_restored(project, path, tmp_path):
    project.remember("first")
    shutil.copy(path, tmp_path / "copy")
    spoil(path, "holed")
    assert "is damaged" in project.memory_search("words", 100) and "is damaged" in project.remember("second")
    os.replace(tmp_path / "copy", path)
    assert project.remember("second").startswith("remembered doc_2")


def test_an_empty_file_becomes_a_vault_and_a_folder_does_not(make, path, tmp_path):
    path.touch()
    assert make(memory=path).memory_read() == "memory is empty" and not failed(make(memory=path).remember("x"))
    assert "is not a file" in make(memory=tmp_path).remember("x")


@pytest.mark.skipif(os.geteuid() != 0, reason="it takes root to become another user")
def test_a_vault_that_may_only_be_read():
    script = """
import os, sys
from shalya import LocalHost, tools_for
ts = {t.__name__: t for t in tools_for(LocalHost([sys.argv[1]], memory=sys.argv[1] + "/m.db"))}
ts["remember"]("green tea"), ts["memory_search"]("tea"), os.chmod(sys.argv[1] + "/m.db", 0o644)
os.setuid(65534)
ts = {t.__name__: t for t in tools_for(LocalHost([sys.argv[1]], memory=sys.argv[1] + "/m.db"))}
print(ts["memory_search"]("tea"), ts["remember"]("more"))"""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        said = subprocess.run([sys.executable, "-c", script, folder], capture_output=True, text=True, check=True).stdout
    assert said.startswith("doc_1#1 green tea") and "ERROR: cannot use the vault" in said


def test_a_wait_for_a_locked_vault_can_be_cancelled(project, path):
    project.remember("first")
    token = current.set(switch := Cancellation())
    with closing(sqlite3.connect(path)) as db:
        db.execute("BEGIN EXCLUSIVE")
        threading.Timer(0.05, switch.cancel).start()
        assert project.remember("second") == "ERROR: cancelled"
    current.reset(token)
    assert project.remember("second").startswith("remembered doc_2")


WRITER = """
import sys
from shalya import LocalHost, tools_for
remember = next(t for t in tools_for(LocalHost(memory=sys.argv[1])) if t.__name__ == "remember")
print("ready", flush=True), input()
for n in range(int(sys.argv[3])):
    print(remember(f"# {sys.argv[2]}x{n}\\n" + "some words " * 600), flush=True)
"""


def writers(path, names, count):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    started = [subprocess.Popen([sys.executable, "-c", WRITER, path, name, str(count)], **pipes) for name in names]
    assert all(each.stdout.readline() == "ready\n" for each in started)
    for each in started:
        each.stdin.write("\n")
    return started


def assert_all_kept(project, path, reported):
    assert all(line.startswith("remembered ") for line in reported), reported
    for _, id, title in map(str.split, reported):
        assert sorted(refs(project.memory_search(title))) == [f"{id}#{n}" for n in (1, 2, 3)]
    assert sql(path, "PRAGMA integrity_check") == [("ok",)]
    assert sql(path, "INSERT INTO words (words) VALUES ('integrity-check')") == []


def test_eight_processes_that_make_and_fill_one_vault_lose_nothing(project, path):
    said = [line for each in writers(path, "abcdefgh", 20) for line in each.communicate()[0].splitlines()]
    assert len(said) == len(refs(project.memory_read())) == 160
    assert_all_kept(project, path, said)


def test_kill_9_loses_no_note_that_was_reported_as_saved(project, path):
    said = []
    for round in range(4):
        for each in writers(path, [f"a{round}", f"b{round}"], 10_000):
            said += [each.stdout.readline() for _ in range(3 + round)]
            until(Path(f"{path}-journal").exists)
            each.send_signal(signal.SIGKILL)
            with each:
                said += [line for line in each.stdout if line.endswith("\n")]
    assert_all_kept(project, path, said)


def test_threads_share_one_host(project):
    remember = project.remember
    threads = [threading.Thread(target=lambda: [remember("tea") for _ in range(10)]) for _ in range(6)]
    [each.start() for each in threads], [each.join() for each in threads]
    assert len(set(refs(project.memory_search("tea", 100)))) == 60


def test_a_vault_of_format_1_still_opens(make, path):
    """Never make `vault-1.db` again: every later version must open it as it is."""
    shutil.copy(Path(__file__).parent / "data/vault-1.db", path)
    project = make(memory=path, search=lambda query: [("Seen before", "https://example.com/tea", "")])
    reports = [notice.text for notice in project.host.poll_watches(4_200_000_000)]  # the page is not due until later
    assert (
        reports == ["watch_00000001 reminder: Water the plants (they droop)"] and "failed" not in project.list_watches()
    )
    assert "url https://example.com/prices: every 1d" in project.list_watches()
    assert "key: manual; tags: shop, rules" in project.memory_read("doc_1")
    assert project.memory_read("doc_1#4") == "## Shipping\nParcels leave on Fridays."
    queries = {"parcel": "doc_1#4", "cafe": "doc_2#1", "会議": "doc_2#1", "parse_http_header": "doc_2#1"}
    assert {query: refs(project.memory_search(query))[0] for query in queries} == queries
    assert "outside content" in project.memory_read("https://example.com/prices").lower()
    assert project.remember("New rules", key="manual") == "replaced doc_1 New rules"
    assert project.remember("More") == "remembered doc_6 More"  # doc_4 was forgotten, and doc_5 is the reminder
    assert project.memory_forget("doc_2") == "forgot doc_2" and not refs(project.memory_search("cafe parcel"))


def contents(vault):
    texts = {each: "".join(part.text for part in vault.sections(each.id)) for each in vault.documents()}
    return sorted((*each[:5], round(each.updated), text) for each, text in texts.items())


def test_an_export_comes_back_the_same_and_only_once(project, path, tmp_path):
    for title in "../../up", "CON", "a/b: c?", "Same", "Same", "same", "東京" * 100, "...", "null":
        project.remember(f"---\ntitle: inner\n---\n  {title}\n\n# H\n---\n", title, ["no", "a, b"])
    project.remember("    indented \u2028 \ud800 \0", key="two\n---\nlines")
    project.host.services.memory.save_page("https://example.com/", "Page", "text")
    with Vault(path) as one, Vault(tmp_path / "two.db") as two:
        assert one.export_to(tmp_path / "out") == (11, 0, []) and one.export_to(tmp_path / "out") == (0, 11, [])
        assert len({name.lower() for name in os.listdir(tmp_path / "out")}) == 11
        assert [two.import_from(tmp_path / "out") for _ in range(2)] == [(11, 0, []), (0, 11, [])]
        assert one.import_from(tmp_path / "out") == (0, 11, []) and contents(two) == contents(one)


def test_an_edited_export_is_taken_but_an_old_one_replaces_nothing(project, path, tmp_path):
    project.remember("Monday", "Day", key="day")
    with Vault(path) as vault:
        vault.export_to(tmp_path / "out")
        (file,) = (tmp_path / "out").iterdir()
        for old, new in ("Monday", "Tuesday"), ("Tuesday", "Wednesday"):
            file.write_text(file.read_text().replace(old, new))
            assert vault.import_from(file.parent).done == 1 and new in project.memory_read("day")
        project.remember("Friday", key="day")
        assert "is newer" in vault.import_from(file.parent).skipped[0] and "Friday" in project.memory_read("day")


def test_a_new_title_leaves_no_second_file_in_an_export(project, path, tmp_path):
    with Vault(path) as vault:
        for day in "Monday", "Friday":
            project.remember(day, key="day")
            assert vault.export_to(tmp_path / "out") == (1, 0, [])
        (name,) = os.listdir(tmp_path / "out")
        assert name.startswith("friday-") and vault.import_from(tmp_path / "out") == (0, 1, [])


def memory_command(host, action, argument):
    return commands.memory(host, Namespace(action=action, words=[argument]))


def test_an_ordinary_folder_of_markdown_is_imported(project, capsys):
    text = "# Café\r\nLe café est très chaud, déjà prêt à être dégusté.\r\n"
    files = {f"{name}.md": text.encode(name) for name in ("utf-8-sig", "utf-16", "cp1252")}
    files |= {
        "a/README.MD": "--- \ntitle: Front\nkey: k\ntags: [x, y]\n--- \nmatter",
        "b/README.md": "---\nkey: k\n---\nb",
    }
    files |= {"broken.md": "---\n: [\n---\nrule", "binary.md": b"\0\1\2\xff" * 9, "empty.md": "", "odd\udcff.md": "odd"}
    project.write(files | {".git/x.md": "hidden", "code.py": "x = 1"})
    os.mkfifo(project.root / "pipe.md")
    assert [memory_command(project.host, "import", str(project.root)) for _ in range(2)] == [1, 1]
    out, err = capsys.readouterr()
    assert out == "imported 7 document(s); 0 unchanged, 3 skipped\nimported 0 document(s); 7 unchanged, 3 skipped\n"
    assert all(name in err for name in ("binary.md", "empty.md", "pipe.md"))
    assert project.memory_search("degustes").count("Café\n  Le café est très chaud") == 3
    assert project.memory_search("matter").splitlines()[0].endswith("#1 Front")
    assert memory_command(project.host, "list", "") == 0
    assert "Front" in (listing := capsys.readouterr().out) and "tags: x, y" in listing


def test_the_command_says_what_it_lacks(project, make):
    for host, action, said in (make().host, "list", "no memory"), (project.host, "export", "needs a folder"):
        with pytest.raises(ToolError, match=said):
            memory_command(host, action, "")


@pytest.fixture
def model():
    """The real model's files."""
    if reason := missing_extra("embed"):
        pytest.skip(reason)
    from shalya.memory.embeddings import model_files

    return model_files()


def test_embeddings_find_by_meaning_whoever_wrote_the_note(make, path, model):
    plain, prompts = make(memory=path), []
    plain.remember("The puppy has to see the veterinarian on Monday.")
    project = make(memory=Vault(path, embed=True), llm=lambda prompt, **_: prompts.append(prompt))
    project.remember("Invoices are payable within thirty days.")
    project.remember("数据库每天晚上备份")
    assert not refs(plain.memory_search("dog doctor appointment"))
    assert refs(project.memory_search("dog doctor appointment")) == ["doc_1#1"]
    plain.remember("Numbers. " + "1 2 3 4 " * 120 + "The automobile needs new tyres and an oil change. " * 6)
    assert refs(project.memory_search("car maintenance")) == ["doc_4#1"]
    assert refs(project.memory_search("invoices"))[0] == "doc_2#1"
    for question in "How far away is Jupiter?", "天气很好":
        assert project.ask_memory(question).startswith("nothing in memory is relevant") and not prompts
    plain.memory_forget("doc_1")
    assert not refs(project.memory_search("dog doctor appointment"))
    assert sql(path, "SELECT section FROM vectors") == [(2,), (3,), (4,)]


def test_the_vectors_in_a_vault_of_format_1_are_still_good(make, path, model):
    shutil.copy(Path(__file__).parent / "data/vault-1.db", path)
    assert refs(make(memory=Vault(path, embed=True)).memory_search("delivery of packages"))[0] == "doc_1#4"


def test_the_model_may_come_from_a_folder(make, path, tmp_path, model):
    for file in model:
        shutil.copy(file, tmp_path)
    project = make(memory=Vault(path, embed=tmp_path))
    project.remember("The puppy has to see the veterinarian.")
    assert refs(project.memory_search("dog doctor")) == ["doc_1#1"]


def test_without_its_model_a_vault_searches_by_words_and_says_so(make, path, tmp_path, model):
    project = make(memory=Vault(path, embed=tmp_path / "nowhere"))
    assert project.remember("green tea") == "remembered doc_1 green tea"
    assert refs(found := project.memory_search("tea")) == ["doc_1#1"] and "[searched by words only" in found
