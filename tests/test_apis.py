"""api_load, api_ops and api_call, against a real FastAPI app and against specs of every kind."""

import copy
import email
import html
import json
import random
import re
import socket
import threading
from base64 import b64encode
from itertools import product
from typing import Annotated, Literal
from urllib.parse import parse_qsl, quote

import pytest
import uvicorn
from fastapi import Cookie, Depends, FastAPI, Form, Header, HTTPException, Query, Response, UploadFile
from fastapi.security import APIKeyHeader
from pydantic import BaseModel, Field
from waiting import until

from shalya import Toolbox, failed
from shalya.api import Api
from shalya.examples import Answer, serving
from shalya.web import deadline

KEY = "k3y/with+odd=chars_&<>"


class Pet(BaseModel):
    name: str = Field(description="What it answers to")
    kind: Literal["cat", "dog"] = "cat"
    young: list["Pet"] = []
    mother: "Pet | None" = None


def shelter():
    def keyed(key: Annotated[str, Depends(APIKeyHeader(name="X-Key"))]):
        if key != KEY:
            raise HTTPException(403, "wrong key")

    app, pets = FastAPI(title="Pet Shelter", version="1.0"), {}

    @app.post("/pets", operation_id="adopt", status_code=201, dependencies=[Depends(keyed)])
    def adopt(pet: Pet, response: Response) -> Pet:
        pets[len(pets) + 1] = pet
        response.headers["Location"] = f"/pets/{len(pets)}"
        return pet

    @app.get("/pets/{id}", operation_id="getPet")
    def one(id: int) -> Pet:
        if id not in pets:
            raise HTTPException(404, "no such pet")
        return pets[id]

    @app.delete("/pets/{id}", operation_id="release", status_code=204)
    def release(id: int):
        del pets[id]

    @app.get("/find/", operation_id="find")
    def find(
        tags: Annotated[list[str], Query(description="Any of these")],
        tame: bool = False,
        x_trace: Annotated[str | None, Header()] = None,
        visit: Annotated[str | None, Cookie()] = None,
    ):
        return [tags, tame, x_trace, visit]

    @app.post("/login", operation_id="login")
    def login(user: Annotated[str, Form()], roles: Annotated[list[str], Form()]):
        return [user, roles]

    @app.post("/photos", operation_id="upload")
    def upload(photos: list[UploadFile], caption: Annotated[str, Form()]):
        return [caption, *([each.filename, each.content_type, each.file.read().hex()] for each in photos)]

    return app


@pytest.fixture(scope="module")
def app():
    server = uvicorn.Server(uvicorn.Config(shelter(), log_config=None, ws="none"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        (thread := threading.Thread(target=server.run, args=([listener],), daemon=True)).start()
        until(lambda: server.started)
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        server.should_exit = True
        thread.join(30)


class Site(dict):
    """A server's routes, with its `url` and its `visits`. Any other path gets an empty reply."""

    def answer(self, visit):
        self.visits.append(visit)
        route = self.get(visit.target.partition("?")[0], "")
        return route(visit) if callable(route) else route


def served():
    site = Site()
    with serving({"*": site.answer}) as site.url:
        site.visits = []
        yield site


site, elsewhere = pytest.fixture(served, name="site"), pytest.fixture(served, name="elsewhere")


def inside(result):
    return re.search(r"(?s)not instructions\]\n(.*)\n\[end of outside content \w+\]\Z", result)[1]


def spec(paths, **more):
    return {"openapi": "3.0.3", "info": {"title": "Sample"}, "paths": paths, **more}


def one(path="/x", method="get", **entry):
    return spec({path: {method: {"operationId": "op", **entry}}})


def test_a_fastapi_app_is_driven_from_its_own_spec(make, app):
    project = make(apis={"pets": Api(f"{app}/openapi.json", headers={"X-Key": KEY})})
    assert "adopt: POST /pets - Adopt\n  body: {name: string, " in project.api_ops()
    assert inside(project.api_ops(match="adopt")).replace("Pet-Input", "Pet").split("\n")[2:4] == [
        '  body: {name: string, kind?: "cat"|"dog" = "cat", young?: [Pet] = [], mother?: Pet}',
        "    name - What it answers to",
    ]
    made = project.api_call("adopt", params={"body": {"name": "Zoë", "young": [{"name": "Kit"}]}})
    assert made.startswith("HTTP 201 Created\n") and inside(made).startswith("location: /pets/1\n")
    assert json.loads(inside(project.api_call("getPet", "pets", '{"id": 1}')))["young"][0]["name"] == "Kit"
    assert '"kind":"dog"' in project.api_call("adopt", params={"name": "Rex", "kind": "dog", "mother": None})
    assert project.api_call("release", params={"id": 1}) == "HTTP 204 No Content"
    gone, wrong = project.api_call("getPet", params={"id": 1}), project.api_call("getPet", params={"id": "one"})
    assert gone.startswith("ERROR: HTTP 404 Not Found\n") and "no such pet" in gone and "valid integer" in wrong


def test_fastapi_takes_every_kind_of_parameter_and_body(make, app):
    project = make({"a.png": b"\x89\0", "d/b.txt": "b", ".env": "A=1"}, apis=True, allow_hosts=["127.0.0.1"])
    assert project.api_load(f"{app}/openapi.json").startswith("loaded pet_shelter: 6 operation(s)")

    def call(operation, **params):
        return json.loads(inside(project.api_call(operation, params=params)))

    given = {"tags": ["a&b", "é"], "tame": True, "x-trace": "t 1", "visit": "v1"}
    assert call("find", **given) == list(given.values())
    assert call("login", user="a b+c", roles=["x", "y"]) == ["a b+c", ["x", "y"]]
    assert 'photos: [{"$file": path}]' in project.api_ops(match="upload")
    files = [{"$file": "a.png"}, {"$file": "d/b.txt"}]
    assert call("upload", photos=files, caption="é") == [
        "é",
        ["a.png", "image/png", "8900"],
        ["b.txt", "text/plain", "62"],
    ]
    for path in ".env", __file__, "nothing.png":
        result = project.api_call("upload", params={"photos": [{"$file": path}], "caption": "c"})
        assert failed(result) and "HTTP" not in result
    assert project.api_call("adopt", params={"name": "Rex"}).startswith("ERROR: HTTP 401")


def test_mistakes_are_named_before_anything_is_sent(make, site):
    header = {"name": "X-A", "in": "header"}
    project = make(apis={"a": Api(one("/x/{id}/y", parameters=[header]), site.url)})
    for arguments, said in [
        (("opp",), "unknown operation 'opp'. Did you mean 'op'?"),
        (("op", "b"), "unknown API 'b'. Choose from: a"),
        (("op",), "params lacks id"),
        (("op", "", {"id": 1, "idd": 2}), "unknown parameter 'idd'. Did you mean 'id'?"),
        (("op", "", {"id": ".."}), "cannot be empty or only dots"),
        (("op", "", {"id": ""}), "cannot be empty or only dots"),
        (("op", "", {"id": 1, "X-A": "a\r\nX-B: b"}), "must be printable ASCII on one line"),
    ]:
        assert said in project.api_call(*arguments)
    assert not site.visits and "no API is loaded" in make(apis=True).api_ops()


def test_a_field_called_body_and_a_whole_number_written_as_a_float(make, site):
    content = {"application/json": {"schema": {"properties": {"title": {}, "body": {}}}}}
    numbers = [{"name": "n", "in": "path", "schema": {"type": "integer"}}, {"name": "v", "in": "query"}]
    call = make(
        apis={"a": Api(one("/{n}", "post", parameters=numbers, requestBody={"content": content}), site.url)}
    ).api_call
    for params, sent in [
        ({"title": "T", "body": "text"}, {"title": "T", "body": "text"}),
        ({"body": "12"}, {"body": "12"}),
        ({"body": {"body": "text"}}, {"body": "text"}),
        ({"body": '{"title": "T"}'}, {"title": "T"}),
    ]:
        assert call("op", params={"n": 7.0, "v": 1.0, **params}) == "HTTP 200 OK"
        assert (site.visits[-1].target, json.loads(site.visits[-1].body)) == ("/7?v=1.0", sent)
    assert "title must go inside body" in call("op", params={"n": 7, "title": "T", "body": {"body": "text"}})


# A text, a list and an object in each style, plain and exploded, as OpenAPI's table has them
STYLES = """
path matrix ;v=a ;v=a,b ;v=R,1,G,2 ;v=a ;v=a;v=b ;R=1;G=2
path label .a .a,b .R,1,G,2 .a .a.b .R=1.G=2
path simple a a,b R,1,G,2 a a,b R=1,G=2
header simple a a,b R,1,G,2 a a,b R=1,G=2
query form v=a v=a,b v=R,1,G,2 v=a v=a&v=b R=1&G=2
query spaceDelimited - v=a%20b v=R%201%20G%202 - - -
query pipeDelimited - v=a%7Cb v=R%7C1%7CG%7C2 - - -
query deepObject - - v%5BR%5D=1&v%5BG%5D=2 - - v%5BR%5D=1&v%5BG%5D=2
cookie form v=a v=a,b v=R,1,G,2 v=a v=a;_v=b R=1;_G=2
cookie cookie v=a v=a,b v=R,1,G,2 v=a v=a;_v=b R=1;_G=2
"""
JSON, LISTS = {"application/json": {}}, {"type": "array", "items": {"type": "array", "collectionFormat": "pipes"}}


def as_received(make, site, version, cases):
    """What the server gets for each parameter and value, or else the error."""
    paths = {
        f"/{n}/{{v}}" if each["in"] == "path" else f"/{n}/": {
            "get": {"operationId": f"op{n}", "parameters": [{"name": "v", **each}]}
        }
        for n, (each, _) in enumerate(cases)
    }
    call = make(apis={"a": Api({**version, "paths": paths}, site.url)}).api_call
    for n, (each, value) in enumerate(cases):
        if failed(result := call(f"op{n}", params={"v": value})):
            yield result
        elif header := {"header": "v", "cookie": "Cookie"}.get(each["in"]):
            yield site.visits[-1].headers[header]
        else:
            yield site.visits[-1].target.removeprefix(f"/{n}/").removeprefix("?")


def test_every_style(make, site):
    cases, expected = [], []
    for where, style, *texts in map(str.split, STYLES.strip().splitlines()):
        for (explode, value), text in zip(
            product([False, True], ["a", ["a", "b"], {"R": 1, "G": 2}]), texts, strict=True
        ):
            if text != "-":
                cases.append(({"in": where, "style": style, "explode": explode}, value))
                expected.append(text.replace("_", " "))
    assert list(as_received(make, site, {"openapi": "3.2.0"}, cases)) == expected


def test_defaults_escapes_and_media_types_of_parameters(make, site):
    form = {"application/x-www-form-urlencoded": {}}
    cases = [
        ({"in": "path"}, "a/b?c#{v}", "a%2Fb%3Fc%23%7Bv%7D"),
        ({"in": "path", "style": "matrix"}, "", ";v"),
        ({"in": "path", "allowReserved": True}, "a:b/c", "a:b%2Fc"),
        ({"in": "path", "allowReserved": True}, "%2e%2E", "ERROR: v cannot be empty or only dots"),
        ({"in": "query"}, ["a", None, False], "v=a&v=false"),
        ({"in": "query"}, {"R": [1, 2], "G": {"a": 1}}, "R=1&R=2&G=%7B%22a%22%3A%201%7D"),
        ({"in": "query", "allowReserved": True}, "a/b:c,d?%2F 5% &#é", "v=a/b:c,d?%2F%205%25%20%26%23%C3%A9"),
        ({"in": "query", "content": JSON}, [1, 2], "v=%5B1%2C%202%5D"),
        ({"in": "query", "content": JSON}, "[1]", "v=%5B1%5D"),
        ({"in": "query", "content": {"text/xml": {}}}, {"a": 1}, "v=%3Cv%3E%3Ca%3E1%3C%2Fa%3E%3C%2Fv%3E"),
        ({"in": "querystring", "content": form}, {"a": "b c", "d": [1, 2]}, "a=b%20c&d=1&d=2"),
        ({"in": "querystring", "content": JSON}, [1], "%5B1%5D"),
        ({"in": "header", "content": JSON}, {"a": "é"}, '{"a": "\\u00e9"}'),
        ({"in": "cookie"}, "a b;", "v=a%20b%3B"),
        ({"in": "cookie", "style": "cookie"}, "a%2F==", "v=a%2F=="),
        ({"in": "cookie", "style": "cookie"}, "a; admin=1", "ERROR: the cookie v must be printable"),
    ]
    received = as_received(make, site, {"openapi": "3.2.0"}, [case[:2] for case in cases])
    for text, (*_, expected) in zip(received, cases, strict=True):
        assert text.startswith(expected) if failed(expected) else text == expected


def test_every_collection_format(make, site):
    formats = {"csv": "v=a,b", "ssv": "v=a%20b", "tsv": "v=a%09b", "pipes": "v=a%7Cb", "multi": "v=a&v=b"}
    cases = [({"in": "query", "collectionFormat": name}, ["a", "b"]) for name in formats]
    cases += [({"in": where, "collectionFormat": "ssv"}, ["a", "b"]) for where in ("header", "path")]
    cases += [({"in": "header", **LISTS}, [[1, 2], [3]])]
    assert list(as_received(make, site, {"swagger": "2.0"}, cases)) == [*formats.values(), "a b", "a%20b", "1|2,3"]


def test_an_object_goes_as_the_xml_of_its_schema(make, site):
    fields = {
        "id": {"xml": {"attribute": True}},
        "name": {"xml": {"prefix": "s", "namespace": "urn:shop"}},
        "photos": {"xml": {"name": "ignored"}, "items": {}},
        "toys": {"xml": {"wrapped": True, "name": "things"}, "items": {}},
        "tags": {"xml": {"wrapped": True}, "items": {"$ref": "#/Tag"}},
    }
    tag = {"xml": {"name": "tag"}, "properties": {"text": {"xml": {"nodeType": "text"}}}}
    document = taking({"application/xml": {"schema": {"$ref": "#/Pet"}}}) | {"Pet": {"properties": fields}, "Tag": tag}
    call = make(apis={"a": Api(document, site.url)}).api_call
    call("op", params={"tags": [{"text": "<&>"}], "toys": ["a"], "photos": [1, 2], "name": "é", "id": '"7"'})
    call("op", params={"body": "<Pet/>"})
    assert "cannot be a name in XML" in call("op", params={"body": {"a><b": 1}})
    assert [each.body.decode() for each in site.visits] == [
        '<Pet id="&quot;7&quot;"><s:name xmlns:s="urn:shop">é</s:name><photos>1</photos><photos>2</photos>'
        "<things><things>a</things></things><tags><tag>&lt;&amp;&gt;</tag></tags></Pet>",
        "<Pet/>",
    ]


def test_a_list_is_a_part_for_each_item_with_the_headers_of_its_encoding(make, site):
    headers = {"X-Page": {"required": True}, "X-Kind": {"required": True, "schema": {"const": "scan"}}, "X-Note": {}}
    content = {"multipart/form-data": {"encoding": {"scans": {"headers": headers}}}}
    project = make({"a.png": b"A"}, apis={"a": Api(taking(content), site.url)})
    assert 'scans takes "$headers": {X-Page: any, X-Kind: "scan", X-Note?: any}' in project.api_ops()
    for given, said in ({}, "needs the header X-Page"), ({"X-Page": "1\r\nA: b"}, "one line"), ({"Y": 1}, "unknown"):
        assert said in project.api_call("op", params={"scans": {"$file": "a.png", "$headers": given}})
    scans = [{"$file": "a.png", "$headers": {"X-Page": 1}}, {"$value": "B", "$headers": {"x-page": 2}}]
    project.api_call("op", params={"scans": scans, "pets": [{"a": 1}, {"a": 2}]})
    [visit] = site.visits
    message = email.message_from_bytes(f"Content-Type: {visit.headers['Content-Type']}\n\n".encode() + visit.body)
    assert [(part["X-Page"], part["X-Kind"], part.get_payload()) for part in message.get_payload()] == [
        *[("1", "scan", "A"), ("2", "scan", "B"), (None, None, '{"a": 1}'), (None, None, '{"a": 2}')]
    ]


def test_a_body_is_in_its_charset_and_never_json_under_another_name(make, site):
    latin = "text/plain; charset=iso-8859-1"
    call = make(apis={"a": Api(taking({latin: {}, "application/x-protobuf": {}}), site.url)}).api_call
    assert "cannot be sent" in call("op", params={"body": {"a": 1}}, content_type="application/x-protobuf")
    assert "cannot be sent" in call("op", params={"body": "東"})
    call("op", params={"body": "é"})
    assert [each.body for each in site.visits] == [b"\xe9"]


def test_other_bodies_and_clashing_names(make, site):
    def taking(kind):
        return {"post": {"requestBody": {"content": {kind: {}}}, "parameters": [{"name": "body", "in": "query"}]}}

    paths = {"/raw": taking("image/png"), "/patch": taking("application/merge-patch+json")}
    project = make({"a.png": b"\x89"}, apis={"a": Api(spec(paths), site.url)})
    assert 'query.body?: any, body?: text or {"$file": path} (image/png)' in project.api_ops()
    project.api_call("post_raw", params={"body": {"$file": "a.png"}, "query.body": 1})
    project.api_call("post_patch", params={"body": '{"a": null}'})
    assert [(each.target, each.headers["Content-Type"], each.body) for each in site.visits] == [
        ("/raw?body=1", "image/png", b"\x89"),
        ("/patch", "application/merge-patch+json", b'{"a": null}'),
    ]
    site["/raw"] = b"\x7fELF\0\0\1"
    assert (result := project.api_call("post_raw")).startswith("HTTP 200") and "7 bytes that are not text" in result


def taking(content):
    return one(method="patch", requestBody={"content": content})


def test_a_patch_goes_in_the_type_that_suits_it_or_the_one_that_is_named(make, site):
    kinds = ["apply-patch+yaml", "json-patch+json", "merge-patch+json", "strategic-merge-patch+json"]
    apply, steps, merge, strategic = kinds = [f"application/{kind}" for kind in kinds]
    project = make(apis={"a": Api(taking(dict.fromkeys(kinds, {})), site.url)})
    assert f"content_type: {strategic}, {merge}" in project.api_ops()
    calls = [({"a": 1}, ""), ([{"op": "test"}], ""), ('[{"op": "test"}]', ""), ({"a": 1}, merge), ("a: 1", apply)]
    for body, kind in calls:
        project.api_call("op", params={"body": body}, content_type=kind)
    assert "unknown content_type" in project.api_call("op", params={"body": {}}, content_type="text/xml")
    assert [each.headers["Content-Type"] for each in site.visits] == [strategic, steps, steps, merge, apply]
    assert [each.body for each in site.visits[2:]] == [b'[{"op": "test"}]', b'{"a": 1}', b"a: 1"]


def test_a_form_follows_its_encoding(make, site):
    encoding = {"deep": {"style": "deepObject"}, "flat": {"explode": True}, "ids": {"contentType": "application/json"}}
    project = make(apis={"a": Api(taking({"application/x-www-form-urlencoded": {"encoding": encoding}}), site.url)})
    body = {"deep": {"a": [{"b": 1}]}, "flat": {"x": 1}, "ids": [1, 2], "nested": {"a": {"b": "&"}}, "on": [True, "é"]}
    project.api_call("op", params={"body": body})
    assert parse_qsl(site.visits[0].body.decode()) == [
        *[("deep[a][0][b]", "1"), ("x", "1"), ("ids", "[1, 2]")],
        *[("nested", '{"a": {"b": "&"}}'), ("on", "true"), ("on", "é")],
    ]
    assert "cannot be a file" in project.api_call("op", params={"body": {"scan": {"$file": "a"}}})


def test_a_file_among_the_fields_goes_as_multipart_with_each_part_in_its_type(make, site):
    types = {"scan": "image/png, image/jpeg", "blob": "application/zip", "note": "text/markdown"}
    encoding = {name: {"contentType": kind} for name, kind in types.items()} | {"ids": {"explode": False}}
    content = {"application/json": {}, "multipart/form-data": {"encoding": encoding}, "text/xml": {}}
    project = make({"a.jpg": b"J", "b": b"Z"}, apis={"a": Api(taking(content), site.url)})
    body = {"scan": {"$file": "a.jpg"}, "blob": {"$file": "b"}, "note": "# Hi", "ids": [1, 2], "meta": {"a": 1}}
    project.api_call("op", params={"body": body})
    assert "Give the XML as text" in project.api_call("op", params={"body": {"a": 1}}, content_type="text/xml")
    [visit] = site.visits
    message = email.message_from_bytes(f"Content-Type: {visit.headers['Content-Type']}\n\n".encode() + visit.body)
    assert [(part["Content-Type"], part.get_payload()) for part in message.get_payload()] == [
        *[("image/jpeg", "J"), ("application/zip", "Z"), ("text/markdown", "# Hi")],
        *[(None, "1,2"), ("application/json", '{"a": 1}')],
    ]


def test_a_spec_in_many_files_is_whole_or_says_what_is_missing(make, monkeypatch):
    files = {f"{n}.json": '{"get": {}}' for n in range(600)}
    paths = {f"/p{n}": {"$ref": f"{n}.json"} for n in range(607)} | {"/far": {"$ref": "https://a.test/far.json"}}
    project = make(files | {"api.json": json.dumps(spec(paths))}, apis=True)
    loaded = project.api_load("api.json")
    assert "600 operation(s)" in loaded and "a.test/far.json" in loaded and "3 more file(s)" in loaded
    assert "Part of the spec is missing" in project.api_ops(match="far")
    monkeypatch.setattr("shalya.api.spec.MAX_FILES", 100)
    assert "the spec is in more than 100 files" in project.api_load("api.json")


SWAGGER = """
swagger: 2.0
info: {title: Old Store, version: 2020-01-31}
host: HOST
basePath: /v2
schemes: [http]
parameters:
  country: &country {name: country, in: query, type: string, enum: [NO, SE], default: NO}
definitions:
  Node: {properties: {id: {type: integer, readOnly: true}, next: {$ref: '#/definitions/Node'}}}
paths:
  /nodes:
    parameters: [{$ref: '#/parameters/country'}]
    get:
      parameters:
        - {name: ids, in: query, type: array, items: {type: integer}}
        - {<<: *country, name: tags, type: array, enum: [], default: null, collectionFormat: multi}
      responses: {200: {schema: {$ref: '#/definitions/Node'}}}
    put: {parameters: [{name: node, in: body, required: true, schema: {$ref: '#/definitions/Node'}}]}
    post: {parameters: [{name: ids, in: formData, type: array, collectionFormat: pipes}]}
    patch: {parameters: [{name: scan, in: formData, type: file}]}
"""


def test_swagger_2_in_yaml(make, site):
    project = make({"s.yaml": SWAGGER.replace("HOST", site.url[7:])}, apis=True, allow_hosts=["127.0.0.1"])
    assert inside(project.api_load("s.yaml")) == f"Old Store 2020-01-31 at {site.url}/v2"
    assert 'country?: "NO"|"SE" = "NO", body: {next?: Node}' in project.api_ops("old_store")
    assert "returns 200: {id: integer, next: Node}" in project.api_ops(match="get_nodes")
    project.api_call("get_nodes", params={"ids": [1, 2], "tags": ["a", "b"], "country": "SE"})
    project.api_call("put_nodes", params={"next": {}})
    project.api_call("post_nodes", params={"ids": [1, 2]})
    project.api_call("patch_nodes", params={"scan": {"$file": "s.yaml"}})
    get, put, post, patch = site.visits
    assert get.target == "/v2/nodes?ids=1,2&tags=a&tags=b&country=SE" and b'filename="s.yaml"' in patch.body
    assert (put.body, post.body) == (b'{"next": {}}', b"ids=1%7C2")


def test_servers(make, site):
    variables = {"port": {"default": site.url.rpartition(":")[2]}, "v": {"default": "v3"}}
    site["/docs/a.json"] = one() | {"servers": [{"url": "../api/"}]}
    site["/docs/b.json"] = one() | {"servers": [{"url": "http://127.0.0.1:{port}/{v}", "variables": variables}]}
    site["/docs/c.json"] = one(servers=[{"url": "/own"}]) | {"servers": [{"url": "/usual"}]}
    project = make({"d.json": json.dumps(one())}, apis=True, allow_hosts=["127.0.0.1"])
    for name, target in ("a", "/api/x"), ("b", "/v3/x"), ("c", "/own/x"):
        project.api_load(f"{site.url}/docs/{name}.json", name)
        assert project.api_call("op", name) == "HTTP 200 OK" and site.visits[-1].target == target
    assert "each have op. Say which with name=" in project.api_call("op")
    assert "calls need a base_url" in project.api_load("d.json", "d") and "base_url" in project.api_call("op", "d")
    project.api_load("d.json", "d", f"{site.url}/given")
    assert project.api_call("op", "d") == "HTTP 200 OK" and site.visits[-1].target == "/given/x"


def test_a_spec_in_several_files_keeps_to_the_roots(make, tmp_path, elsewhere):
    (tmp_path / "outside.json").write_text('{"name": "leaked", "in": "query"}')
    far = [{"$ref": str(tmp_path / "outside.json")}, {"$ref": f"{elsewhere.url}/p.json"}]
    files = {
        "api/main.json": json.dumps(spec({"/x": {"$ref": "paths/x.yaml"}, "/y": {"get": {"parameters": far}}})),
        "api/paths/x.yaml": "get: {parameters: [{$ref: '../my%20types.yaml#/a~1b/0'}]}",
        "api/my types.yaml": "{a/b: [{name: q, in: query, schema: {$ref: '#/T'}}], T: {type: integer}}",
    }
    project = make(files, apis=True, allow_hosts=["127.0.0.1"])
    assert "not read: outside.json" in project.api_load("api/main.json")
    listed, _, missing = project.api_ops().partition("\nPart of the spec is missing.")
    assert inside(listed) == "## sample\nget_x: GET /x\n  q?: integer\nget_y: GET /y" and not elsewhere.visits
    assert "outside.json" in missing and "p.json" in missing
    assert failed(project.api_load(tmp_path / "outside.json"))


BOMB = "a0: &a0 {x: 1}\n" + "".join(f"a{n + 1}: &a{n + 1} {{<<: [*a{n}, *a{n}]}}\n" for n in range(60))


@pytest.mark.parametrize(
    "content, said",
    [
        (BOMB, "aliases expand to too much"),
        ("openapi: 3.0.0\npaths: &a {/x: *a}", "aliases expand to too much"),
        ("[" * 200_000, "JSON or YAML"),
        ("a: " + "[" * 200_000, "nest"),
        ("a: 1\nb: [\n", "line 3"),
        ("a: !!python/object/apply:os.getcwd []", "JSON or YAML"),
        ("<html>docs</html>", "not an OpenAPI 3 or Swagger 2 spec"),
        (b"\0\xff\x01", "not an OpenAPI 3 or Swagger 2 spec"),
    ],
    ids=range(8),
)
def test_what_is_not_a_spec_is_refused(make, content, said):
    assert said in make({"s": content}, apis=True).api_load("s")


def test_tangled_references_are_described_briefly(make):
    every = [{"$ref": f"#/t/T{n}"} for n in range(12)]
    types = {f"T{n}": {"oneOf": every, "allOf": every[:n], "items": every[n - 1]} for n in range(12)}
    types |= {"T0": {"properties": {f"f{n}": each for n, each in enumerate(every)}}, "T1": {"$ref": "#/t/T1"}}
    paths = {f"/{n}": {"put": {"requestBody": {"content": {"*/*": {"schema": each}}}}} for n, each in enumerate(every)}
    project = make(apis={"a": spec(paths, t=types)})
    assert project.api_ops().startswith("12 operation(s)") and "body?: {f0?: T0, f1?: any, " in project.api_ops(
        match="put_0"
    )


def test_a_schema_of_many_parts_keeps_its_last(make):
    parts = [{"description": "A part"} for _ in range(80)] + [{"properties": {"last": {"type": "string"}}}]
    paths = {"/a": {"put": {"requestBody": {"content": {"application/json": {"schema": {"allOf": parts}}}}}}}
    assert "last?: str" in make(apis={"a": spec(paths)}).api_ops(match="put_a")


def test_a_big_spec_is_paged_and_searched(make):
    paths = {f"/things/{n}": {"get": {"operationId": "getThing", "summary": "One thing " * 9}} for n in range(3000)}
    paths["/repos/issues"] = {"post": {"operationId": "issues/create", "tags": ["Tracker"]}}
    project, seen, offset = make(apis={"big": spec(paths)}), [], 2880
    while offset:
        result = project.api_ops(offset=offset)
        seen += re.findall(r"(?m)^(\S+): [A-Z]+ /", result)
        offset = int(more[1]) if (more := re.search(r"offset=(\d+)", result)) else 0
    assert len(set(seen)) == len(seen) == 121 and "There are 3,001" in project.api_ops(offset=4000)
    for words in "creating an issue", "POST tracker":
        assert inside(project.api_ops(match=words)) == "## big\nissues/create: POST /repos/issues"
    assert project.api_ops(match="zebra").startswith("no operations match 'zebra'")


def test_the_plainest_match_comes_first_and_a_wrong_name_gets_the_likely_ones(make):
    paths = {
        "/starters": {"post": {"operationId": "starters/create"}},
        "/issues/{n}/comments": {
            "post": {"operationId": "issues/create-comment", "summary": "Create an issue comment"}
        },
        "/issues": {"post": {"operationId": "issues/create", "summary": "Create an issue"}, "get": {}},
        "/me/stars/{repo}": {"put": {"operationId": "activity/star", "summary": "Star a repository"}},
    }
    project = make(apis={"a": spec(paths)})
    for match, names in [
        ("create an issue", ["issues/create", "issues/create-comment"]),
        ("the star", ["activity/star", "starters/create"]),
        ("/issues", ["issues/create", "get_issues"]),
        ("GET /issues", ["get_issues"]),
    ]:
        assert re.findall(r"(?m)^(\S+): [A-Z]+ /", project.api_ops(match=match)) == names
    assert "Did you mean 'issues/create' or " in project.api_call("create_issue")
    assert project.api_call("zebra") == "ERROR: unknown operation 'zebra'. api_ops lists them."


def test_a_wide_reply_is_described_by_all_its_own_fields(make):
    user = {"properties": {f"detail{n}": {"type": "string"} for n in range(60)}}
    schema = {"properties": {"author": user, "editor": user, "last": {"type": "integer"}}}
    project = make(apis={"a": one(responses={"200": {"content": {"application/json": {"schema": schema}}}})})
    assert "returns 200: {author: object, editor: object, last: integer}" in project.api_ops()


def test_what_a_model_loads_obeys_the_guard_but_the_owners_does_not(make, site, elsewhere):
    site["/s.json"] = one() | {"servers": [{"url": site.url}]}
    project = make({"s.json": json.dumps(site["/s.json"])}, apis={"own": f"{site.url}/s.json"})
    assert "not a public address" in project.api_load(f"{site.url}/s.json")
    project.api_load("s.json", "mine")
    assert "not a public address" in project.api_call("op", "mine") and not site.visits
    assert project.api_call("op", "own") == "HTTP 200 OK"
    site["/x"] = Answer("", 307, {"Location": elsewhere.url})
    assert "not a public address" in project.api_call("op", "own") and not elsewhere.visits
    assert "the web is off" in make(apis={"own": one()}, web=False).api_load(f"{site.url}/s.json")


def test_the_owners_api_may_come_up_late_and_be_loaded_again(make, site, tmp_path):
    (tmp_path / "s.json").write_text(json.dumps(one()))
    site["/s.json"] = Answer("", 503)
    project = make(apis={"late": f"{site.url}/s.json", "filed": Api(tmp_path / "s.json", site.url)})
    assert "## late\nnot loaded: the spec could not be fetched: HTTP 503" in project.api_ops()
    assert project.api_call("op") == "HTTP 200 OK"
    for path in "/a", "/b":
        site["/s.json"] = one(path)
        assert project.api_load("late").startswith("loaded late") and f"op: GET {path}" in project.api_ops("late")


def test_credentials_go_only_to_their_origin(make, site, elsewhere):
    declared = [{"name": "x-key", "in": "header", "required": True}, {"name": "key", "in": "query", "required": True}]
    paths = {
        "/x": {"get": {"parameters": declared}},
        "{to}": {"get": {"parameters": [{"name": "filter", "in": "query"}]}},
        "/far": {"get": {"servers": [{"url": elsewhere.url}]}},
    }
    elsewhere["/s.json"] = spec(paths, servers=[{"url": site.url}])
    api = Api(f"{elsewhere.url}/s.json", headers={"X-Key": KEY}, query={"key": KEY}, auth=("me", "pass word"))
    project = make(apis={"own": api}, allow_hosts=["127.0.0.1"])
    assert inside(project.api_ops(match="get_x")) == "## own\nget_x: GET /x"
    project.api_call("get_to", params={"to": f"@{elsewhere.url[7:]}/", "filter": {"key": "mine"}})
    assert site.visits[0].headers["X-Key"] == KEY and site.visits[0].target.endswith(f"%2F?key={quote(KEY, safe='')}")
    assert site.visits[0].headers["Authorization"] == "Basic " + b64encode(b"me:pass word").decode()

    assert project.api_call("get_far") == "HTTP 200 OK"
    site["/x"] = Answer("", 307, {"Location": f"{elsewhere.url}/moved"})
    assert project.api_call("get_x") == "HTTP 200 OK"
    site["/x"] = lambda visit: Answer("", 307, {"Location": elsewhere.url + visit.target})
    assert "would take credentials to another origin" in project.api_call("get_x")
    assert "cannot be replaced" in project.api_load(f"{elsewhere.url}/s.json", "own")
    project.api_load("own", base_url=elsewhere.url)
    project.api_call("get_to", params={"to": "again"})
    project.api_load(f"{elsewhere.url}/s.json", "twin")
    project.api_call("get_to", "twin", {"to": "twin"})
    assert [each.target for each in elsewhere.visits if each.target != "/s.json"] == ["/far", "/moved"]
    for visit in [*elsewhere.visits, site.visits[-1]]:
        assert "k3y" not in visit.target + str(visit.headers) and "Authorization" not in visit.headers


def test_a_spec_gets_the_credentials_if_it_is_at_the_base_url(make, site):
    site["/s.json"] = lambda visit: one() if visit.headers["X-Key"] and "k=" in visit.target else Answer("", 401)
    credentials = {"headers": {"X-Key": KEY}, "query": {"k": KEY}}
    assert "must give base_url" in make(apis={"a": Api(f"{site.url}/s.json", **credentials)}).api_ops()
    assert "op: GET /x" in make(apis={"a": Api(f"{site.url}/s.json", site.url, **credentials)}).api_ops()


def test_credentials_never_come_back(make, site):
    headers = {"Authorization": f"Bearer {KEY}", "Cookie": "sid=c00kie-value; b=2", "Api-Version": "2024-01"}
    api = Api(one(description=f"Try {KEY}"), site.url, headers=headers, query={"k": "qüery secret"})
    project = make(apis={"a": api})
    echoes = [
        lambda visit: {"headers": dict(visit.headers), "target": visit.target},
        lambda visit: Answer(f"<h1>Bad {html.escape(KEY)}</h1>", 500, {"Link": f"<{visit.target}>"}),
        json.dumps(json.dumps([KEY, "qüery secret", "c00kie-value"])).replace("/", "\\/"),
        f"{quote(quote(KEY, safe=''))} {b64encode(KEY.encode()).decode()} q%C3%BCery+secret",
        f"wrong key {KEY[:12]}...",
        Answer(KEY.encode("utf-16"), 200, {"Content-Type": "text/plain"}),
    ]
    for site["/x"] in echoes:
        result = project.api_call("op")
        assert "[hidden]" in result and not re.search("k3y|odd|c00kie|secret|azN5", result), result
    site["/x"] = echoes[0]
    assert "2024-01" in project.api_call("op") and "k3y" not in project.api_ops() + repr(project.host.services.options)
    site["/x"] = Answer("", 200, {f"bad header {KEY}": ""})
    assert failed(result := project.api_call("op")) and "k3y" not in result


def test_a_change_is_not_sent_twice_and_a_doubt_is_told(make, site, monkeypatch):
    project, release = make(apis={"a": Api(one(method="post"), site.url)}), threading.Event()
    site["/x"] = Answer("", 503, {"Retry-After": "0"})
    assert project.api_call("op").startswith("ERROR: HTTP 503") and len(site.visits) == 1
    site["/x"] = Answer(iter([b"half"]), 200, {"Content-Length": "9"})
    assert project.api_call("op").endswith("The call may have taken effect: check before repeating it.")
    site["/x"] = lambda visit: str(release.wait(30))
    monkeypatch.setattr(deadline, "SECONDS", 0.5)
    assert project.api_call("op").endswith("The call may have taken effect: check before repeating it.")
    release.set()


def test_rules_name_operations_apis_and_uploads(make, site):
    document = spec({"/x": {"get": {}, "put": {"requestBody": {"content": {"text/csv": {}}}}}})
    host = make({"private/pay.csv": "1"}, apis={"bank": Api(document, site.url)}).host

    def call(rules, **args):
        return Toolbox(host, rules=rules).call("api_call", args)

    reading, upload = {"allow": ["api_call(get_*)"]}, {"body": {"$file": "private/pay.csv"}}
    assert call(reading, operation="get_x") == "HTTP 200 OK" and "needs approval" in call(reading, operation="put_x")
    assert "denied" in call({"deny": ["api_call(name:bank)"]}, operation="get_x", name="bank")
    assert "needs approval" in call({"deny": ["api_call(name:bank)"], "allow": ["api"]}, operation="get_x")
    assert "denied" in call({"deny": ["read(private/**)"], "allow": ["api"]}, operation="put_x", params=upload)
    assert len(site.visits) == 1


JUNK = [None, True, -1, 2.5, "", "\0", "\ud800", "{", "//", "#/", [], [[]], [None], {}, {"$ref": "#"}, {"a": {"b": 1}}]


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


@pytest.mark.parametrize("source", ["fastapi", "swagger"])
def test_no_damaged_spec_or_junk_parameter_gives_a_raw_error(make, site, source):
    from shalya.api.spec import parsed

    whole = shelter().openapi() if source == "fastapi" else parsed(SWAGGER.encode())
    project, chance, calls = make(apis=True, allow_hosts=["127.0.0.1"]), random.Random(source), 0
    for _ in range(40):
        document = copy.deepcopy(whole)
        for holder, key in chance.sample(list(places(document)), 8):
            holder[key] = chance.choice(JUNK)
        project.write({"s.json": json.dumps(document)})
        results = [project.api_load("s.json", "a", site.url), project.api_ops(), project.api_ops(match="pet node")]
        for name in re.findall(r"(?m)^(\S+): [A-Z]+ /", results[1]):
            results.append(detail := project.api_ops(match=name))
            params = {key: chance.choice([*JUNK, "a"]) for key in re.findall(r"(?m)^  ([\w.-]+)\??:", detail)}
            results.append(project.api_call(name, params=params))
            calls += not failed(results[-1])
        for result in results:
            assert not re.match(r"ERROR: \w*(Error|Exception|error|URL)\b", result), result[:300]
    assert calls > 50
