"""`view_file` says what a document's author sees, and shows what is in archives and databases."""

import gzip
import io
import sqlite3
import tarfile
import zipfile
from contextlib import closing

import docx
import openpyxl
import pptx
import pytest
from docx.oxml import parse_xml
from openpyxl.comments import Comment
from reportlab.pdfgen.canvas import Canvas
from reportlab.platypus import Paragraph, SimpleDocTemplate, Table

from shalya.core import failed
from shalya.documents.pdf import read_pdf
from shalya.sandbox import SSHSandbox

OOXML, ODF = "http://schemas.openxmlformats.org", "urn:oasis:names:tc:opendocument:xmlns"
DRAWING = f"{OOXML}/drawingml/2006/main"
MATH = f'xmlns:m="{OOXML}/officeDocument/2006/math"'
WORD = f'xmlns:w="{OOXML}/wordprocessingml/2006/main" {MATH}'
HALF = "<m:oMath><m:f><m:num><m:r><m:t>1</m:t></m:r></m:num><m:den><m:r><m:t>2</m:t></m:r></m:den></m:f></m:oMath>"


def saved(thing):
    thing.save(file := io.BytesIO())
    return file.getvalue()


def zipped(parts):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name, data in parts.items():
            archive.writestr(name, data)
    return file.getvalue()


def as_windows_zips(data):
    archive = zipfile.ZipFile(io.BytesIO(data))
    return zipped({name.replace("/", "\\"): archive.read(name) for name in archive.namelist()})


def lines(result):
    assert not failed(result), result
    return [line.strip() for line in result.splitlines()[1:] if line]


def run(text, look=""):
    return f'<w:r><w:rPr>{look}</w:rPr><w:t xml:space="preserve">{text}</w:t></w:r>'


def word(*paragraphs):
    document = docx.Document()
    for xml in paragraphs:
        document.element.body.insert(len(document.element.body) - 1, parse_xml(f"<w:p {WORD}>{xml}</w:p>"))
    return document


def odf(kind, body, styles=""):
    names = "office", "text", "table", "style", "presentation"
    spaces = " ".join(f'xmlns:{name}="{ODF}:{name}:1.0"' for name in names) + f' xmlns:draw="{ODF}:drawing:1.0"'
    content = f"""<office:document-content {spaces}><office:automatic-styles>{styles}</office:automatic-styles>
    <office:body><office:{kind}>{body}</office:{kind}></office:body></office:document-content>"""
    mime = f"application/vnd.oasis.opendocument.{kind}"
    return zipped({"mimetype": mime, "content.xml": content, "META-INF/manifest.xml": "<manifest/>"})


def test_word_keeps_equations_symbols_and_changes(view):
    box = "<w:ffData><w:checkBox><w:default w:val='0'/><w:checked/></w:checkBox></w:ffData>"
    entries = "<w:result w:val='1'/><w:listEntry w:val='No'/><w:listEntry w:val='Yes'/>"
    choice = f"<w:ffData><w:ddList>{entries}</w:ddList></w:ffData>"
    field = f'<w:r><w:fldChar w:fldCharType="begin">{box}</w:fldChar></w:r><w:r><w:fldChar w:fldCharType="end"/></w:r>'
    cases = {
        HALF + run(" tablet"): r"$\frac{1}{2}$ tablet",
        run("10") + run("3", '<w:vertAlign w:val="superscript"/>'): "10<sup>3</sup>",
        run("5 ") + '<w:r><w:sym w:font="Symbol" w:char="F06D"/></w:r>' + run("g"): "5 µg",
        run("þ", '<w:rFonts w:ascii="Wingdings"/>') + run(" done"): "☑ done",
        '<w:r><w:sym w:font="Tools" w:char="F041"/></w:r>': "[symbol 41 of Tools]",
        f'<w:del w:author="A"><w:r><w:delText>30</w:delText></w:r></w:del><w:ins>{run("9")}{run("0")}</w:ins>': (
            "[pending deletion by A: 30][pending insertion: 90]"
        ),
        run("Seen") + run("unseen", "<w:vanish/>"): "Seen[hidden: unseen]",
        field: "☑",
        field.replace(box, choice): "Yes",
        '<w:r><w:pict><textpath xmlns="urn:vml" string="DRAFT"/></w:pict></w:r>': "[text box: DRAFT]",
        run("2") + run("8", '<w:position w:val="8"/>'): "2<sup>8</sup>",
        f"<w:r><w:ruby><w:rt>{run('とう')}</w:rt><w:rubyBase>{run('東')}</w:rubyBase></w:ruby></w:r>": "東(とう)",
        r'<w:fldSimple w:instr="EQ \f(1,2)"/>': r"[equation field: \f(1,2)]",
    }
    data = saved(word(*cases))
    assert lines(view(data)) == lines(view(as_windows_zips(data))) == list(cases.values())


def test_word_numbers_clauses_and_headings(view):
    def item(depth, number=90, style="Normal"):
        place = f'<w:numPr><w:ilvl w:val="{depth}"/><w:numId w:val="{number}"/></w:numPr>'
        return f'<w:pPr><w:pStyle w:val="{style}"/>{place}</w:pPr>{run("x")}'

    items = [item(0), item(0, style="Heading1"), item(1), item(1), item(2), run("plain"), item(2), item(1, number=91)]
    numbering = (document := word(*items)).part.numbering_part.element
    levels = "".join(
        f'<w:lvl w:ilvl="{n}"><w:start w:val="1"/><w:numFmt w:val="{form}"/><w:lvlText w:val="{text}"/></w:lvl>'
        for n, (form, text) in enumerate([("decimal", "%1."), ("decimal", "%1.%2"), ("lowerLetter", "(%3)")])
    )
    numbering.insert(0, parse_xml(f'<w:abstractNum {WORD} w:abstractNumId="90">{levels}</w:abstractNum>'))
    for number in 90, 91:
        numbering.append(parse_xml(f'<w:num {WORD} w:numId="{number}"><w:abstractNumId w:val="90"/></w:num>'))
    assert lines(view(saved(document))) == ["1. x", "# 2. x", "2.1 x", "2.2 x", "(a) x", "plain", "(b) x", "2.3 x"]


def test_slides_keep_equations_and_symbols(view):
    slide = (deck := pptx.Presentation()).slides.add_slide(deck.slide_layouts[6])
    paragraph = slide.shapes.add_textbox(0, 0, 9, 9).text_frame.paragraphs[0]
    for text, font in ("5 ", "Arial"), ("m", "Symbol"), ("g ", "Arial"):
        piece = paragraph.add_run()
        piece.text, piece.font.name = text, font
    equation = f'<m xmlns="http://schemas.microsoft.com/office/drawing/2010/main" {MATH}>{HALF}</m>'
    slide.element.find(".//{*}p").append(pptx.oxml.parse_xml(equation))
    slide.element.set("show", "0")
    assert lines(view(saved(deck))) == ["--- slide 1 (hidden)", r"5 µg $\frac{1}{2}$"]


def test_slides_keep_their_numbers_and_arrows(view):
    shapes = (deck := pptx.Presentation()).slides.add_slide(deck.slide_layouts[6]).shapes
    boxes = [shapes.add_textbox(0, top, 9, 9) for top in (0, 99)]
    boxes[0].text, boxes[1].text = "Paid?", "Ship"
    for head in "tailEnd", "headEnd":
        line = shapes.add_connector(1, 0, 0, 0, 0)
        line.begin_connect(boxes[0], 2)
        line.end_connect(boxes[1], 0)
        line.get_or_add_ln().append(pptx.oxml.parse_xml(f'<{head} xmlns="{DRAWING}" type="triangle"/>'))
    shapes.add_connector(1, 0, 0, 9, 0)
    steps = shapes.add_textbox(0, 200, 9, 9).text_frame
    steps.text = "Mix\nBake\nLater\nEat"
    for paragraph in steps.paragraphs[:2] + steps.paragraphs[3:]:
        paragraph.level = 0
        number = pptx.oxml.parse_xml(f'<buAutoNum xmlns="{DRAWING}" type="romanUcPeriod" startAt="4"/>')
        next(each for each in deck.slides[0].element.iter("{*}p") if each.text == paragraph.text)[0].append(number)
    assert lines(view(saved(deck)))[3:] == [
        *("IV. Mix", "V. Bake", "Later", "IV. Eat", "[arrow: Paid? → Ship]", "[arrow: Ship → Paid?]")
    ]


def test_an_odt_keeps_its_shapes_apart_and_marks_what_is_hidden(view):
    head = '<style:style style:name="a"><style:graphic-properties draw:marker-end="Arrow"/></style:style>'
    text = """<text:p>Flow<draw:rect draw:id="x"><text:p>10</text:p></draw:rect><draw:rect draw:id="y">
    <text:p>20</text:p></draw:rect><draw:connector
    draw:style-name="a" draw:start-shape="x" draw:end-shape="y"/></text:p>
    <text:p><text:hidden-paragraph text:is-hidden="true"/>Answer</text:p>"""
    assert lines(view(odf("text", text, head))) == ["Flow", "10", "20", "[arrow: 10 → 20]", "[hidden: Answer]"]


def test_a_workbook_keeps_currencies_and_marks_the_rest(view):
    sheet = (book := openpyxl.Workbook()).active
    formats = {
        "[$R$-416]\\ #,##0.00": "R$ 1,500.00",
        '"HK$"#,##0': "HK$1,500",
        "#,##0.00\\ [$CHF-807]": "1,500.00 CHF",
        '_-* #,##0\\ "zł"_-;\\-* #,##0\\ "zł"_-': "1,500 zł",
        '[>999999]0,,"M";[>999]0,"K";0': "2K [=1500]",
        "0.00E+00": "1.50E+03",
    }
    for column, style in enumerate(formats, 1):
        sheet.cell(1, column, 1500).number_format = style
    sheet["A2"], sheet["A2"].hyperlink = "shop", "https://example.com/?a=1&b=2"
    sheet["B2"].comment, sheet.row_dimensions[2].hidden = Comment("Why?", "A"), True
    for data in saved(book), as_windows_zips(saved(book)):
        first, second = lines(view(data))[-2:]
        assert first == f"| 1 | {' | '.join(formats.values())} |"
        assert second.startswith("| 2 (hidden) | [shop](https://example.com/?a=1&b=2) | [comment by A: Why?] |")


@pytest.mark.parametrize("align", ["TOP", "MIDDLE", "BOTTOM"])
@pytest.mark.parametrize("padding", [1, 3])
def test_a_pdf_cell_that_spans_rows_leaves_them_apart(view, align, padding):
    rows = [["Region", "Wood", "Sold"], ["North", "oak", "12"], ["", "ash", "7"], ["South", "fir", "3"]]
    style = [("SPAN", (0, 1), (0, 2)), ("VALIGN", (0, 0), (-1, -1), align)]
    style += [(f"{side}PADDING", (0, 0), (-1, -1), padding) for side in ("TOP", "BOTTOM")]
    SimpleDocTemplate(file := io.BytesIO()).build([Table(rows, colWidths=80, style=style)])
    assert lines(view(file.getvalue()))[3:] == [f"| {' | '.join(row)} |" for row in rows[1:]]


@pytest.mark.parametrize("align", ["TOP", "MIDDLE", "BOTTOM"])
@pytest.mark.parametrize(
    "padding, ruled, sums", [(0, False, "10 200 3kg $4"), (0, True, "a b c d"), (6, False, "a b c d")]
)
def test_pdf_rows_of_one_cell_beside_a_merged_one_are_rows(align, padding, ruled, sums):
    rows = [["Region", "Sum"], *zip(["North", "South", "", ""], sums.split(), strict=True)]
    style = [("SPAN", (0, 2), (0, 4)), ("VALIGN", (0, 0), (-1, -1), align)]
    style += [(f"{side}PADDING", (0, 0), (-1, -1), padding) for side in ("TOP", "BOTTOM")]
    style += [("GRID", (0, 0), (-1, -1), 0.5, "black")] if ruled else []
    SimpleDocTemplate(file := io.BytesIO()).build([Table(rows, colWidths=80, style=style)])
    text = read_pdf(file.getvalue(), 0, 0, None).text
    assert text.splitlines()[3:] == [f"| {' | '.join(row)} |" for row in rows[1:]]


def test_two_columns_of_a_pdf_form_share_no_row():
    canvas = Canvas(file := io.BytesIO())
    for left, names in (50, ["Order", "Date", "Type"]), (300, ["Cinema", "Region"]):
        for n, name in enumerate(names):
            canvas.drawString(left, 700 - 16 * n, f"{name}:")
            canvas.drawString(left + 100, 700 - 16 * n, name.lower())
    canvas.save()
    rows = read_pdf(file.getvalue(), 0, 0, None).text.splitlines()
    assert "| Type: | type |" in rows and "| Cinema: | cinema |" in rows


def test_a_pdf_keeps_its_powers(view):
    SimpleDocTemplate(file := io.BytesIO()).build([Paragraph("10<super>-6</super> m<super>2</super>")])
    assert " ".join(lines(view(file.getvalue()))[1:]) == "10⁻⁶ m²"


def test_opendocument_files_are_text(view):
    raised = '<style:style style:name="up"><style:text-properties style:text-position="super 58%"/></style:style>'
    text = '<text:p>5 m<text:span text:style-name="up">2</text:span></text:p>'
    assert lines(view(odf("text", text, raised))) == ["5 m<sup>2</sup>"]
    page = f"<draw:page><draw:frame><draw:text-box>{text}</draw:text-box></draw:frame></draw:page>"
    assert lines(view(odf("presentation", page * 2, raised), start=2)) == ["--- slide 2", "5 m<sup>2</sup>"]
    dash = '<table:table-cell office:value-type="currency" office:value="0"><text:p>-</text:p></table:table-cell>'
    sheet = """<table:table table:name="S"><table:table-row table:visibility="collapse">
    <table:table-cell office:value-type="date" office:date-value="2024-02-01">
    <text:p>01.02.24</text:p></table:table-cell>
    <table:table-cell office:value-type="currency" office:value="-1234.5"><text:p>-R$ 1.234,50</text:p>
    <office:annotation><text:p>Why?</text:p></office:annotation></table:table-cell></table:table-row>
    <table:table-row table:number-rows-repeated="1048575"><table:table-cell/></table:table-row></table:table>"""
    sheet = sheet.replace("</table:table-row>", f"{dash}</table:table-row>", 1)
    row = lines(view(odf("spreadsheet", sheet)))[-1]
    assert row == "| 1 (hidden) | 2024-02-01 | -R$ 1.234,50 [=-1234.5] [comment: Why?] | - [=0] |"


def test_an_epub_is_text(view):
    package = """<package xmlns="http://www.idpf.org/2007/opf"><metadata/><manifest>
    <item id="a" href="a.xhtml" media-type="application/xhtml+xml"/></manifest>
    <spine><itemref idref="a"/></spine></package>"""
    container = """<container xmlns="urn:oasis:names:tc:opendocument:xmlns:container"><rootfiles>
    <rootfile full-path="book.opf" media-type="application/oebps-package+xml"/></rootfiles></container>"""
    chapter = '<html xmlns="http://www.w3.org/1999/xhtml"><body><h1>One</h1><p>10<sup>3</sup></p></body></html>'
    parts = {"META-INF/container.xml": container, "book.opf": package, "a.xhtml": chapter}
    assert lines(view(zipped({"mimetype": "application/epub+zip", **parts}))) == ["# One", "10<sup>3</sup>"]


def test_rtf_is_text_in_its_own_code_page(view):
    data = rb"{\rtf1\ansi\ansicpg1251 \'e4\'e0 10\super 3\nosupersub  m{\*\annotation\plain Why?}\par}"
    for each in data, b"\xef\xbb\xbf" + data + b"\r\n\0":
        assert lines(view(each, "letter.doc")) == ["да 10<sup>3</sup> m [comment: Why?]"]
    assert "cut short" in view(data[:-9])


def test_rtf_keeps_raw_utf8_fields_labels_and_headers(view):
    source = r"{\rtf1\ansi{\header\pard Zo\uc0\u233 \rquote s\par}{\footer\par}"
    source += r"""{\listtext\pard\plain 7.\tab}\pard\ls1 Größe 😀\par
    \pard 5 {\field{\*\fldinst SYMBOL 109 \\f "Symbol" \\s 12}{\fldrslt\fs24}}g, 2{\up8 8}\par}"""
    assert lines(view(source.encode())) == ["7. Größe 😀", "5 µg, 2<sup>8</sup>", "[header: Zoé\u2019s]"]


@pytest.mark.parametrize("packing", ["", "gz", "bz2", "xz"])
def test_a_tar_file_is_listed(view, packing):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode=f"w:{packing}") as archive:
        (entry := tarfile.TarInfo("src/größe.txt")).size = 3
        archive.addfile(entry, io.BytesIO(b"oak"))
    assert lines(view(file.getvalue()))[0] == "src/größe.txt (3 bytes)"


def test_a_tar_listing_stops_at_the_limit_and_at_damage(view):
    for size, note in (2**30, "not listed"), (5000, "cut short"):
        (entry := tarfile.TarInfo("big")).size = size
        assert note in lines(view(gzip.compress(entry.tobuf())))[1]


def test_another_binary_file_is_named_with_a_next_step(view):
    assert "gzip -dc" in view(gzip.compress(b"day,sold"))
    assert "a Parquet table" in view(b"PAR1\x15\0\0") and "kind is unknown" in view(bytes(600))


@pytest.mark.parametrize("mode", ["WAL", "DELETE"])
def test_a_database_in_use_shows_what_is_committed_and_is_left_alone(make, mode):
    project = make()
    with closing(sqlite3.connect(project.root / "shop.db")) as db:
        db.executescript(f"""PRAGMA journal_mode = {mode}; PRAGMA cache_size = 1; CREATE TABLE "a""b" (wood, photo);
            INSERT INTO "a""b" VALUES ('oak', x'0102'); BEGIN EXCLUSIVE; UPDATE "a""b" SET wood = zeroblob(99999)""")
        before = {path: path.read_bytes() for path in project.root.glob("shop.db*")}
        shown = lines(project.view_file("shop.db"))
        assert shown[0] == '--- table a"b, 1 row' and shown[4] == "| oak | [blob, 2 bytes] |"
        assert len(before) > 1 and before == {path: path.read_bytes() for path in project.root.glob("shop.db*")}
        db.commit()
        assert "[blob, 99,999 bytes]" in project.view_file("shop.db")


def test_a_database_on_another_machine_is_read_with_its_log(make, sshd):
    project = make(sandbox=SSHSandbox("box", sshd.options))
    with closing(sqlite3.connect(project.root / "shop.db")) as db:
        db.executescript("PRAGMA journal_mode = WAL; CREATE TABLE stock (wood); INSERT INTO stock VALUES ('oak')")
        assert "| oak |" in project.view_file("shop.db")
