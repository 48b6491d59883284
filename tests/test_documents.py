"""`view_file` on pictures, PDFs and Office files that real libraries wrote."""

import base64
import io
import json
import random
import re
import struct
import subprocess
import sys
import threading
import zipfile
import zlib
from concurrent.futures import ThreadPoolExecutor
from datetime import date, datetime, time, timedelta
from functools import partial
from pathlib import Path
from time import sleep

import docx
import openpyxl
import pillow_heif
import pptx
import pytest
import xlwt
from PIL import Image
from reportlab.lib.pdfencrypt import StandardEncryption
from reportlab.lib.styles import getSampleStyleSheet
from reportlab.lib.utils import ImageReader
from reportlab.pdfgen.canvas import Canvas
from reportlab.platypus import Paragraph, SimpleDocTemplate, Table

from shalya.core import ToolError, failed
from shalya.core.cancel import Cancellation, current
from shalya.documents.compound import compound_file, stream
from shalya.documents.read import converted
from shalya.documents.subprocess import isolated
from shalya.toolbox import Call, tool_results

DATA = Path(__file__).parent / "data"
RED, BLUE, WHITE = (255, 0, 0), (0, 0, 255), (255, 255, 255)


def saved(thing, *args, **options):
    thing.save(file := io.BytesIO(), *args, **options)
    return file.getvalue()


def picture(kind="PNG", size=(60, 40), colour=RED, mode="RGB", **options):
    return saved(Image.new(mode, size, colour), kind, **options)


def noise(size):
    return Image.frombytes("RGB", size, random.Random(0).randbytes(size[0] * size[1] * 3))


def seen(result):
    """The one picture of a result, as a provider would decode it."""
    ((mime, data),) = result.media
    image = Image.open(io.BytesIO(data))
    assert mime == f"image/{image.format.lower()}" and len(data) <= 3_750_000 and max(image.size) <= 1568
    return image.convert("RGB")


def near(pixel, colour):
    return all(abs(a - b) < 30 for a, b in zip(pixel, colour, strict=True))


def pdf(pages, **options):
    """A page for each text, and a scan for each picture."""
    canvas = Canvas(file := io.BytesIO(), pagesize=(600, 800), **options)
    for page in pages:
        if isinstance(page, bytes):
            canvas.drawImage(ImageReader(io.BytesIO(page)), 0, 0, 600, 800)
        else:
            for n, line in enumerate(page.splitlines()):
                canvas.drawString(50, 750 - 15 * n, line)
        canvas.showPage()
    canvas.save()
    return file.getvalue()


def workbook(**sheets):
    (book := openpyxl.Workbook()).remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return book


def rezipped(data, change):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as new, zipfile.ZipFile(io.BytesIO(data)) as old:
        for name in old.namelist():
            new.writestr(name, change(old.read(name)))
    return file.getvalue()


def every_page(project, name):
    results = [project.view_file(name)]
    while found := re.search(r"\[view_file\(.*start=(\d+)\) continues\]$", results[-1]):
        results.append(project.view_file(name, start=int(found[1])))
    assert not any(failed(result) or result.card for result in results)
    return results


def refused(result, cause):
    return failed(result) and cause in result and not result.media and not re.match(r"ERROR: \w+Error", result)


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "GIF", "WEBP"])
def test_a_picture_is_typed_by_content_and_keeps_its_bytes(view, kind):
    result = view(data := picture(kind), "b.png")
    assert (result, result.media) == (f"[{kind}, 60x40]", ((f"image/{kind.lower()}", data),))


@pytest.mark.parametrize(
    "name, text",
    [
        ("logo.png", "<html>404</html>"),
        ("report.pdf", "<html>404</html>"),
        ("sales.xls", "day,sold"),
        ("logo.svg", "<svg xmlns='http://www.w3.org/2000/svg'/>"),
        ("notes", "GIF89a is old"),
        ("cars", "BMW and others"),
        ("magic.py", "START = b'%PDF-1.7'"),
    ],
)
def test_text_is_text_whatever_its_name(view, name, text):
    result = view(text, name)
    assert re.fullmatch(rf"1\|\w{{4}}\|{re.escape(text)}", result) and not result.media


@pytest.mark.parametrize("kind, name", [("HEIF", "HEIC"), ("AVIF", "AVIF"), ("TIFF", "TIFF"), ("BMP", "BMP")])
def test_a_format_that_models_do_not_take_is_converted(view, kind, name):
    pillow_heif.register_heif_opener()
    result = view(data := picture(kind))
    assert result == f"[{name}, 60x40]" and near(seen(result).getpixel((9, 9)), RED)
    assert refused(view(data[: len(data) * 2 // 3]), "damaged")


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "HEIF", "TIFF"])
def test_a_photograph_is_turned_upright(view, kind):
    pillow_heif.register_heif_opener()
    (image := Image.new("RGB", (80, 40), BLUE)).paste(RED, (0, 0, 40, 40))
    (exif := Image.Exif())[0x0112] = 6
    shown = seen(result := view(saved(image, kind, exif=exif.tobytes())))
    assert result.endswith(", 40x80]") and shown.size == (40, 80)
    assert near(shown.getpixel((20, 10)), RED) and near(shown.getpixel((20, 70)), BLUE)


def test_a_picture_is_shrunk_in_pixels_and_in_bytes(view):
    assert view(picture("JPEG", (4000, 3000))) == "[JPEG, 4000x3000, shown at 1568x1176]"
    assert view(picture("JPEG", (6000, 4000))) == "[JPEG, 6000x4000, shown at 1568x1045]"
    assert seen(view(picture(size=(20_000, 1)))).size == (1568, 1)
    assert seen(view(saved(noise((1500, 1500)), "PNG", compress_level=0))).size == (1500, 1500)


def test_odd_colours_come_out_as_a_person_sees_them(view):
    assert near(seen(view(picture("JPEG", colour=(0, 255, 255, 0), mode="CMYK"))).getpixel((0, 0)), RED)
    (deep := Image.new("I;16", (3, 1))).putdata([1000, 2000, 3000])
    assert [seen(view(saved(deep, "PNG"))).getpixel((x, 0))[0] // 8 for x in range(3)] == [0, 15, 31]
    for ink, ground in ((0, 0, 0), WHITE), (WHITE, (51, 51, 51)):
        (logo := Image.new("RGBA", (2, 1))).putpixel((0, 0), (*ink, 255))
        shown = seen(view(saved(logo, "PNG")))
        assert (shown.getpixel((0, 0)), shown.getpixel((1, 0))) == (ink, ground)


def test_an_animation_gives_its_first_frame(view):
    result = view(picture("GIF", save_all=True, append_images=[Image.new("RGB", (60, 40), BLUE)]))
    assert result == "[GIF, 60x40, first frame]" and seen(result).getpixel((0, 0)) == RED
    assert result.media[0].mime == "image/png"


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "GIF", "WEBP"])
def test_a_picture_cut_short_is_an_error(view, kind):
    data = saved(noise((64, 64)), kind)
    for size in 16, len(data) // 2:
        assert refused(view(data[:size]), f"not a valid {kind}")


@pytest.mark.parametrize("side", [12_000, 60_000])
@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_a_pixel_bomb_is_refused_from_its_header(view, side):
    header = b"IHDR" + struct.pack(">II", side, side) + (data := picture())[24:29]
    assert refused(view(data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:]), "million pixels")


def test_a_huge_file_is_refused_unread(make):
    project = make({"huge.pdf": b"%PDF-1.7\n"})
    with open(project.root / "huge.pdf", "ab") as file:
        file.truncate(2**33)
    assert refused(project.view_file("huge.pdf"), "over the limit of 100 MB")


def test_plots_are_fitted_too(make):
    big, broken = (base64.b64encode(data).decode() for data in (picture(size=(9000, 90)), picture()[:50]))
    outputs = [{"output_type": "display_data", "metadata": {}, "data": {"image/png": each}} for each in (big, broken)]
    cell = {"cell_type": "code", "id": "a", "metadata": {}, "source": "", "outputs": outputs, "execution_count": 1}
    project = make({"n.ipynb": json.dumps({"cells": [cell], "metadata": {}, "nbformat": 4, "nbformat_minor": 5})})
    code = f"for each in {[big, broken]}: display({{'image/png': each}}, raw=True)"
    for result in project.view_cell("n.ipynb", "a"), project.view_file("n.ipynb"), project.run_python(code):
        assert seen(result).size == (1568, 16) and result.endswith("not attached: it is damaged or too large]")


def test_a_short_pdf_is_text_and_media(view):
    result = view(data := pdf(["Grüße", "", "The end"]))
    assert result == "[PDF, 3 pages, also attached]\n--- page 1\nGrüße\n--- page 2 (blank)\n--- page 3\nThe end"
    assert result.media == (("application/pdf", data),)
    (answer,) = tool_results([Call("", None)], [result], "mcp")
    assert base64.b64decode(answer["content"][1]["resource"]["blob"]) == data
    assert view(data, start=-2) == "[PDF, 3 pages]\n--- page 2 (blank)\n--- page 3\nThe end"
    assert refused(view(data, start=4), "it has 3 pages") and refused(view(data, start=3, end=2), "comes before")


def test_a_page_asked_for_alone_is_also_a_picture(view):
    result = view(pdf(["one", "two"]), start=2, end=2)
    assert result.endswith("--- page 2 (attached as picture 1)\ntwo") and seen(result).size == (1176, 1568)


def test_a_long_pdf_is_paged_and_not_attached(make):
    data = pdf([f"Page {n} says this at some length.\n" * 30 for n in range(1, 61)])
    results = every_page(make({"book.pdf": data}), "book.pdf")
    assert len(results) == 3 and not any(result.media for result in results)
    assert re.findall(r"--- page (\d+)\nPage \1 ", "\n".join(results)) == [str(n) for n in range(1, 61)]
    assert converted(data, "book.pdf").text.count("says this") == 60 * 30


def test_scanned_pages_are_pictures_a_few_at_a_time(make):
    data = pdf(["Cover", *[picture(colour=RED)] * 4, picture(colour=BLUE)])
    first, second = every_page(make({"scan.pdf": data}), "scan.pdf")
    assert [item.mime for item in first.media] == ["image/jpeg"] * 4
    assert "Cover\n--- page 2 (scanned, attached as picture 1)\n" in first
    assert "--- page 6 " in second and near(seen(second).getpixel((500, 500)), BLUE)
    assert converted(data, "scan.pdf").text.endswith("--- page 6 (scanned, not attached)")


@pytest.mark.parametrize("align", ["TOP", "MIDDLE"])
def test_a_table_in_a_pdf_is_a_table(view, align):
    prose = partial(Paragraph, style=getSampleStyleSheet()["Normal"])
    long = "words that wrap over three lines of a narrow cell"
    rows = [["Item", "Note", "Q1", "Q2"], ["Red oak", prose(long), "", "12"], [prose(long), "short", "40", "7"]]
    grid = Table(rows, colWidths=100, style=[("VALIGN", (0, 0), (-1, -1), align)])
    bullets = [prose(word, bulletText="-") for word in ("one", "two")]
    SimpleDocTemplate(file := io.BytesIO()).build([prose("Stock"), grid, prose("After."), *bullets])
    assert view(file.getvalue()).splitlines()[2:] == [
        *("Stock", "", "| Item | Note | Q1 | Q2 |", "| --- | --- | --- | --- |"),
        *(f"| Red oak | {long} |  | 12 |", f"| {long} | short | 40 | 7 |", "", "After.", "- one", "- two"),
    ]


def test_two_columns_of_prose_are_not_a_table(view):
    canvas = Canvas(file := io.BytesIO())
    lines = [(50, 780, "Journal"), (320, 780, "Page 1")]
    lines += [(x, 750 - 13 * n, f"line {n} of the column at {x}") for x in (50, 320) for n in range(30)]
    for line in lines:
        canvas.drawString(*line)
    canvas.save()
    assert view(file.getvalue()).splitlines()[3:] == [text for *_, text in lines[2:]]


def drawn(lines, font="Helvetica", turn=0):
    """A page with each text at its place, counted from the middle."""
    canvas = Canvas(file := io.BytesIO(), pagesize=(1200, 1200))
    canvas.translate(600, 600)
    canvas.rotate(turn)
    canvas.setFont(font, 10)
    for line in lines:
        canvas.drawString(*line)
    canvas.save()
    return file.getvalue()


@pytest.mark.parametrize("turn", [0, 90, 270])
def test_a_table_goes_on_past_a_row_of_one_cell_whichever_way_it_lies(view, turn):
    rows = [["wood", "bought", "sold"], ["oak", "", "12"], ["Softwood", "", ""], ["", "9", ""], ["fir", "", "7"]]
    data = drawn([(90 * x, -16 * y, cell) for y, row in enumerate(rows) for x, cell in enumerate(row)], turn=turn)
    assert view(data).splitlines()[4:] == [f"| {' | '.join(row)} |" for row in rows[1:]]


def test_code_keeps_its_indents_and_is_not_a_table(view):
    code = ["if ready:", "    a   = 1    # one", "    bcd = 22   # two", "go()"]
    words = [(6 * word.start(), -12 * y, word[0]) for y, line in enumerate(code) for word in re.finditer(r"\S+", line)]
    assert view(drawn(words, "Courier")).splitlines()[2:] == code


def test_wide_gaps_in_justified_prose_are_not_a_table(view):
    first = "This sentence is long enough to be prose."
    lines = [(x, y, text) for y in (0, -12) for x, text in ((0, first), (198, "So is"))]
    assert view(drawn(lines)).splitlines()[2:] == [f"{first} So is"] * 2


def test_a_form_shows_what_was_filled_in(view):
    canvas = Canvas(file := io.BytesIO())
    canvas.drawString(50, 700, "Order")
    for n, value in enumerate(["Red oak", ""]):
        canvas.acroForm.textfield(name=f"wood{n}", value=value, y=50 * n)
        canvas.acroForm.checkbox(name=f"box{n}", tooltip="Planed", checked=bool(value), x=200, y=50 * n)
    canvas.textAnnotation("Größe?", Rect=(10, 500, 50, 550))
    canvas.save()
    assert view(file.getvalue()).endswith("Order\n[field wood0: Red oak]\n[field Planed: Yes]\n[comment: Größe?]")


def test_a_bad_pdf_is_an_error_with_no_media(view):
    assert refused(view(b"%PDF-1.7\n\x00\x01", "r.pdf"), "not a valid PDF")
    assert refused(view(pdf(["secret"], encrypt="password")), "encrypted")


def test_a_pdf_that_a_provider_might_reject_is_only_text(view):
    for data in pdf(["hello"], encrypt=StandardEncryption("", "owner", canPrint=0)), b"junk\n" + pdf(["hello"]):
        result = view(data, "a.pdf")
        assert result == "[PDF, 1 page]\n--- page 1\nhello" and not result.media


def test_word_files_keep_headings_tables_and_pictures(view):
    (document := docx.Document()).add_heading("Größe 日本", 1)
    grid = document.add_table(2, 2)
    for cell, text in zip([*grid.rows[0].cells, *grid.rows[1].cells], ["a|b", "c", "", "d\ne"], strict=True):
        cell.text = text
    for n in range(5):
        document.add_picture(io.BytesIO(picture(colour=(n, 0, 0))))
    result = view(data := saved(document), "misnamed.xlsx")
    assert "# Größe 日本\n\n| a\\|b | c |\n| --- | --- |\n|  | d<br>e |\n\n[picture 1, attached]" in result
    assert result.startswith("[docx, ") and len(result.media) == 4
    start = re.search(r"\[picture 5, not attached: start=(\d+)\]", result)[1]
    assert seen(view(data, start=int(start))).getpixel((0, 0)) == (4, 0, 0)


def test_an_old_word_file_is_read(view):
    result = view((DATA / "letter.doc").read_bytes())
    assert "nothing marks" not in result
    assert result.startswith("[doc, ") and "# Größe 日本\n\n| wood | sold |\n| --- | --- |\n| oak | 12 |" in result


def test_an_old_word_file_says_what_its_author_sees(view):
    assert list(filter(None, view((DATA / "terms.doc").read_bytes()).splitlines()[1:])) == [
        "Pay in [pending deletion by Legal: 14][pending insertion by Legal: 60] days [comment: Too long]",
        "3 kΩ per m<sup>2</sup>[^1], [hidden: or less] [🌲](https://example.com/)[^2]",
        "[not shown: a drawing]",
        "[text box: Sign here]",
        "[header or footer: Draft]",
        "[^1]: In CO<sub>2</sub>",
        "[^2]: 5 µg",
    ]


def test_an_old_word_file_that_cannot_be_marked_says_so(view):
    main, table = (stream((DATA / "letter.doc").read_bytes(), name) for name in ("WordDocument", "1Table"))
    overlong = main[:0x68] + b"\0\0\1\0" + main[0x6C:]  # the length of a story that no converter reads
    result = view(compound_file({"WordDocument": overlong, "1Table": table}))
    assert "nothing marks symbols" in result.splitlines()[0] and "| oak | 12 |" in result


def test_slides_are_counted_and_keep_their_notes(view):
    deck = pptx.Presentation()
    first, _, third = (deck.slides.add_slide(deck.slide_layouts[layout]) for layout in (5, 6, 6))
    first.shapes.title.text, first.notes_slide.notes_text_frame.text = "Plan", "Speak up"
    first.shapes.add_textbox(0, 10**6, 9, 9).text_frame.text = "## not a slide"
    third.shapes.add_table(1, 2, 0, 0, 10**6, 10**6).table.cell(0, 1).text = "Q2"
    third.shapes.add_picture(io.BytesIO(picture()), 0, 0)
    result = view(data := saved(deck))
    assert re.findall(r"--- slide \d|Plan|not a slide|Speak up|Q2", result) == [
        *("--- slide 1", "Plan", "not a slide", "Speak up", "--- slide 2", "--- slide 3", "Q2")
    ]
    last = view(data, start=3)
    assert last.startswith("[pptx, 3 slides]\n--- slide 3\n|  | Q2 |") and seen(last).size == (60, 40)


CELLS = [
    (date(2024, 2, 1), "dd/mm/yy", "2024-02-01"),
    (datetime(2024, 2, 1, 13, 5), "m/d/yy h:mm", "2024-02-01 13:05:00"),
    (time(9, 30), "h:mm", "09:30:00"),
    (1.25, "[h]:mm", "30:00:00"),
    (0.256, "0%", "26% [=25.6%]"),
    (1234.5678, '"$"#,##0.00', "$1,234.57 [=1234.5678]"),
    (date(2024, 2, 1), "mmm-yy", "Feb-24 [=2024-02-01]"),
    (2.675, "0.00", "2.68 [=2.675]"),
    (-5, '_($* #,##0.00_);_($* (#,##0.00);_($* "-"??_)', "$(5.00)"),
    (5, "(0)", "(5) [=5]"),
    (10.09 - 10, "0.000", "0.090"),
    (0, '_($* #,##0.00_);_($* (#,##0.00);_($* "-"??_)', "$- [=0]"),
    (5, openpyxl.styles.numbers.BUILTIN_FORMATS[44], "$5.00"),
    (1.75, "# ?/?", "1 3/4 [=1.75]"),
    (123456789, "000-00-0000", "123-45-6789 [=123456789]"),
    (42, ";;;", "[hidden: 42]"),
    (501, "00000", "00501"),
    (0.1 + 0.2, "General", "0.3"),
    (0, "General", "0"),
    (4000123456789010, "General", "4000123456789010"),
    (False, "General", "FALSE"),
    ("a|b\nc", "General", "a\\|b<br>c"),
]


@pytest.mark.parametrize("since_1904", [False, True])
def test_cells_mean_the_same_in_both_excel_formats(view, since_1904):
    new, old = workbook(Sales=[[value for value, *_ in CELLS]]), xlwt.Workbook()
    if since_1904:
        new.epoch, old.dates_1904 = openpyxl.utils.datetime.MAC_EPOCH, True
    sheet = old.add_sheet("Sales")
    for n, (value, style, _) in enumerate(CELLS):
        new.active.cell(1, n + 1).number_format = style
        sheet.write(0, n, value, xlwt.easyxf(num_format_str=style))
    for book in new, old:
        assert view(saved(book)).splitlines()[-1] == f"| 1 | {' | '.join(shown for *_, shown in CELLS)} |"


def test_a_formula_shows_its_saved_value_or_else_itself(view):
    data = saved(workbook(S=[[21, "=A1*2", "=A1*3", timedelta(hours=-1.5)]]))
    data = rezipped(data, lambda part: re.sub(rb"(A1\*2</f>)<v ?(/>|></v>)", rb"\1<v>42</v>", part))
    assert view(data).endswith("| 1 | 21 | 42 | =A1*3 | -1:30:00 |")


def test_sparse_hidden_and_empty_sheets(view):
    book = workbook(Far=[["x"]], Secret=[[1]], Bare=[])
    book["Far"]["XFD1048576"], book["Secret"].sheet_state = "y", "hidden"
    result = view(saved(book))
    assert "--- sheet Far\n|  | A | XFD |\n| --- | --- | --- |\n| 1 | x |  |\n| 1048576 |  | y |\n" in result
    assert "--- sheet Secret (hidden)\n" in result and result.endswith("--- sheet Bare\n[empty]")


def test_a_long_sheet_is_paged_under_its_headings(make):
    rows = [["id", "name"], *([n, f"customer {n}"] for n in range(2000))]
    project = make({"a.xlsx": saved(workbook(People=rows, Totals=[["all", 2000]]))})
    results = every_page(project, "a.xlsx")
    assert len(results) > 2 and re.findall(r"customer (\d+)", "".join(results)) == [str(n) for n in range(2000)]
    assert all("--- sheet People\n|  | A | B |\n| --- | --- | --- |\n| 1 | id | name |\n" in each for each in results)
    start = int(re.search(r"Totals at (\d+)\]", results[0])[1])
    assert project.view_file("a.xlsx", start=start).splitlines()[1] == "--- sheet Totals"
    project.write({"a.xlsx": saved(workbook(New=[[1]]))})
    assert "--- sheet New" in project.view_file("a.xlsx")


def test_a_huge_first_row_does_not_fill_every_page(make):
    project = make({"a.xlsx": saved(workbook(S=[["x" * 30_000], *([n] for n in range(50))]))})
    assert project.view_file("a.xlsx", start=5).endswith("| 51 | 49 |")


@pytest.mark.parametrize("name", ["locked.docx", "locked.xls"])
def test_an_encrypted_office_file_is_an_error(view, name):
    assert refused(view((DATA / name).read_bytes()), "it is encrypted")


def test_a_broken_office_file_is_an_error(view):
    word, sheet = saved(docx.Document()), saved(workbook(S=[[n] for n in range(50)]))
    assert refused(view(word[:-200], "a.docx"), "damaged")
    assert refused(view((DATA / "letter.doc").read_bytes()[:1500], "a.doc"), "damaged")
    assert refused(view(rezipped(word, lambda part: part.partition(b"</w:body>")[0])), "damaged")
    assert refused(view(rezipped(sheet, lambda part: part.partition(b'<row r="30"')[0])), "damaged")


def test_a_workbook_with_odd_styles_is_still_read(view):
    data = rezipped(saved(workbook(S=[["oak", 12]])), lambda part: part.replace(b'"gray125"', b'"tartan"'))
    assert view(data).splitlines()[2:5] == ["## S", "", "| oak | 12 |"]


def test_a_zip_bomb_is_refused_and_a_plain_zip_is_listed(view):
    with zipfile.ZipFile(file := io.BytesIO(saved(docx.Document())), "a", zipfile.ZIP_DEFLATED, compresslevel=1) as zip:
        zip.writestr("word/media/zeros.bin", b"")
        zip.getinfo("word/media/zeros.bin").file_size = 2**31 - 1
    assert refused(view(file.getvalue()), "over the limit of 500 MB")
    with zipfile.ZipFile(file := io.BytesIO(), "w") as zip:
        zip.writestr("word/list.txt", "oak")
    assert view(file.getvalue()).splitlines()[1] == "word/list.txt (3 bytes)"


def test_a_missing_extra_is_named(view, monkeypatch):
    pillow_heif.register_heif_opener()
    photograph, report = picture("HEIF"), pdf(["hello"])
    for module in "pillow_heif", "pypdfium2":
        monkeypatch.setitem(sys.modules, module, None)
    assert refused(view(photograph), "`heic` extra") and refused(view(report), "`docs` extra")


def test_many_threads_read_pdfs_at_once(make):
    project = make({f"{n}.pdf": pdf([f"number {n}"]) for n in range(6)})
    with ThreadPoolExecutor(6) as pool:
        results = pool.map(project.view_file, [f"{n}.pdf" for n in range(6)])
    assert [result[-8:] for result in results] == [f"number {n}" for n in range(6)]


def test_a_parser_runs_none_of_the_projects_files(make, monkeypatch):
    project = make({"a.pdf": pdf(["hello"]), "signal.py": "open('ran', 'w')"})
    monkeypatch.chdir(project.root)
    monkeypatch.setattr(sys, "path", ["", str(project.root), *sys.path])  # as in Jupyter, and in a script
    assert project.view_file("a.pdf").endswith("hello") and not (project.root / "ran").exists()


def test_a_parser_that_hangs_can_be_cancelled():
    token = current.set(switch := Cancellation())
    threading.Timer(0.2, switch.cancel).start()
    try:
        with pytest.raises(ToolError, match="^cancelled$"):
            isolated(partial(sleep, 600), "read a.pdf", seconds=600)
    finally:
        current.reset(token)


def test_viewing_a_picture_counts_as_reading_it(make):
    project = make({"a.png": picture()})
    project.view_file("a.png")
    project.write({"a.png": picture(colour=BLUE)})
    assert failed(project.create_file("a.png", "text"))
    project.view_file("a.png")
    assert not failed(project.create_file("a.png", "text"))


def test_viewing_text_imports_nothing_for_documents(tmp_path):
    (tmp_path / "a.txt").write_text("hello")
    code = """import sys, shalya
host = shalya.LocalHost([sys.argv[1]], index=False)
print(next(t for t in shalya.tools_for(host) if t.__name__ == "view_file")("a.txt"), *sys.modules)"""
    shown, *modules = subprocess.check_output([sys.executable, "-c", code, tmp_path], text=True).split()
    assert shown.endswith("|hello")
    assert not {"PIL", *(f"shalya.documents.{name}" for name in ("images", "common", "read"))} & set(modules)


DOCTEST = r"""
>>> from shalya.examples import scratch_host
>>> from shalya.tools.file import view_file
>>> with scratch_host({"a.rtf": r"{\rtf1 Tea for two}"}) as host:
...     "Tea for two" in view_file(host.services, "a.rtf")
True
"""


def test_a_document_is_read_when_the_script_is_part_of_the_standard_library(tmp_path):
    (tmp_path / "read.txt").write_text(DOCTEST)
    done = subprocess.run([sys.executable, "-m", "doctest", tmp_path / "read.txt"], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "")
