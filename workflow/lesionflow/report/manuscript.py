"""Writes a report's blocks as a Word file, on A4."""

import io
from pathlib import Path

import docx
from docx.document import Document
from docx.enum.style import WD_STYLE_TYPE
from docx.opc.constants import RELATIONSHIP_TYPE
from docx.oxml import OxmlElement, parse_xml
from docx.oxml.ns import nsdecls
from docx.shared import Emu, Mm, Pt, RGBColor
from docx.text.paragraph import Paragraph as WordParagraph

from lesionflow.report.blocks import Block, Heading, Paragraph, Picture, Table
from lesionflow.report.office import save_undated
from lesionflow.report.wrapping import storable

WIDTH, TALLEST_FIGURE, MARGIN = Mm(170), Mm(215), Mm(20)
MOST_ROWS_KEPT_TOGETHER = 16
STYLES = {"note": "Note", "warning": "Warning"}
RULE = 'w:val="single" w:sz="6" w:color="000000"'
# Ruled above, below and under the header, as journals set a table.
TABLE_STYLE = f"""
<w:style {nsdecls("w")} w:type="table" w:customStyle="1" w:styleId="Results">
  <w:name w:val="Results"/><w:basedOn w:val="TableNormal"/>
  <w:pPr><w:spacing w:before="30" w:after="30" w:line="240" w:lineRule="auto"/></w:pPr>
  <w:rPr><w:sz w:val="16"/></w:rPr>
  <w:tblPr>
    <w:tblBorders><w:top {RULE}/><w:bottom {RULE}/></w:tblBorders>
    <w:tblCellMar><w:left w:w="0" w:type="dxa"/><w:right w:w="80" w:type="dxa"/></w:tblCellMar>
  </w:tblPr>
  <w:tblStylePr w:type="firstRow">
    <w:rPr><w:b/></w:rPr><w:tcPr><w:tcBorders><w:bottom {RULE}/></w:tcBorders></w:tcPr>
  </w:tblStylePr>
</w:style>"""


def _blank_document() -> Document:
    document = docx.Document()
    links = document.part.package.rels
    for key in [key for key, link in links.items() if link.reltype == RELATIONSHIP_TYPE.THUMBNAIL]:
        del links[key]  # it shows python-docx's own template
    page, styles = document.sections[0], document.styles
    page.page_width, page.page_height = Mm(210), Mm(297)
    page.left_margin = page.right_margin = page.top_margin = page.bottom_margin = MARGIN
    styles.element.append(parse_xml(TABLE_STYLE))
    styles["Normal"].font.name = "Arial"
    for name in STYLES.values():
        styles.add_style(name, WD_STYLE_TYPE.PARAGRAPH).base_style = styles["Normal"]
    styles["Warning"].font.bold = True
    styles["Note"].font.size = Pt(8)
    styles["Note"].paragraph_format.space_before = Pt(3)
    styles["Caption"].font.bold = False
    styles["Caption"].paragraph_format.space_before = Pt(8)
    for name in ("Title", "Heading 1", "Heading 2", "Caption"):
        styles[name].font.color.rgb = RGBColor(0, 0, 0)
    return document


def _add_caption(document: Document, block: Table | Picture) -> WordParagraph:
    caption = document.add_paragraph(style="Caption")
    caption.add_run(f"{block.label}. ").bold = True
    caption.add_run(storable(block.caption))
    return caption


def _add_grid(document: Document, part: Table) -> None:
    grid = document.add_table(0, len(part.columns), "Results")
    grid.autofit = False
    for column, share in zip(grid.columns, part.widths(), strict=True):
        column.width = Emu(int(WIDTH * share))
    for index, texts in enumerate([part.columns, *part.rows]):
        row = grid.add_row()
        properties = row._tr.get_or_add_trPr()
        properties.append(OxmlElement("w:cantSplit"))
        if index == 0:
            properties.append(OxmlElement("w:tblHeader"))  # repeated on each page
        for cell, text in zip(row.cells, texts, strict=True):
            [paragraph] = cell.paragraphs
            paragraph.add_run(storable(text))
            if index == 0 or len(part.rows) <= MOST_ROWS_KEPT_TOGETHER:
                paragraph.paragraph_format.keep_with_next = True


def _add_table(document: Document, table: Table) -> None:
    _add_caption(document, table).paragraph_format.keep_with_next = True
    for index, part in enumerate(table.parts()):
        if index:
            continued = document.add_paragraph(f"{table.label}, continued", "Note")
            continued.paragraph_format.keep_with_next = True
        _add_grid(document, part)
    document.add_paragraph(storable(" ".join(table.notes)), "Note")


def _add_picture(document: Document, picture: Picture) -> None:
    paragraph = document.add_paragraph()
    paragraph.paragraph_format.keep_with_next = True
    shape = paragraph.add_run().add_picture(io.BytesIO(picture.png.read_bytes()))
    scale = min(1, WIDTH / shape.width, TALLEST_FIGURE / shape.height)
    shape.width, shape.height = Emu(int(scale * shape.width)), Emu(int(scale * shape.height))
    _add_caption(document, picture)


def write_manuscript(path: Path, title: str, blocks: list[Block]) -> None:
    document = _blank_document()
    document.add_heading(storable(title), 0)
    for block in blocks:
        match block:
            case Heading(text, level):
                document.add_heading(storable(text), level)
            case Paragraph(text, style):
                document.add_paragraph(storable(text), STYLES.get(style))
            case Table():
                _add_table(document, block)
            case Picture():
                _add_picture(document, block)
    save_undated(document.save, path)
