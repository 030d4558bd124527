package xlsxformat

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"path"
	"strings"
)

// A workbook has what is needed to read the cells of any sheet.
type workbook struct {
	*archive
	sheets  []sheet
	strings sharedStrings
	styles  styles
	// is1904 says that dates count from 1904 and not from 1900.
	is1904 bool
	// needsCalculation says that the writer asks for all formulas to be calculated when the workbook is opened.
	needsCalculation bool
}

type sheet struct {
	name, part string
	hidden     bool
	// hasCells is false for a sheet that is only a chart.
	hasCells bool
}

// A relationship links one part to another. kind is the last word of its type, such as styles.
type relationship struct{ kind, part string }

func openWorkbook(ctx context.Context, file *io.SectionReader) (*workbook, error) {
	a, err := openArchive(file)
	if err != nil {
		return nil, err
	}
	main, err := a.findWorkbook(ctx)
	if err != nil {
		return nil, err
	}
	related, err := a.readRelationships(ctx, main)
	if err != nil {
		return nil, err
	}
	w := &workbook{archive: a}
	if err := w.readIndex(ctx, main, related); err != nil {
		return nil, err
	}
	if part := a.findPart(related, "styles", "xl/styles.xml"); part != "" {
		if err := w.styles.read(ctx, a, part); err != nil {
			return nil, err
		}
	}
	if part := a.findPart(related, "sharedStrings", "xl/sharedStrings.xml"); part != "" {
		if err := w.strings.read(ctx, a, part); err != nil {
			return nil, err
		}
	}
	return w, nil
}

// findWorkbook returns the name of the part that lists the sheets.
func (a *archive) findWorkbook(ctx context.Context) (string, error) {
	related, err := a.readRelationships(ctx, "")
	if err != nil {
		return "", err
	}
	main := a.findPart(related, "officeDocument", "xl/workbook.xml")
	switch {
	case main == "" && a.part("mimetype") != nil && a.part("content.xml") != nil:
		return "", errors.New("the file is an OpenDocument file, such as .ods; save it as .xlsx")
	case main == "":
		return "", errors.New("the file is a zip file, but not an .xlsx workbook")
	case path.Ext(main) == ".bin":
		return "", errors.New("the file is a binary .xlsb workbook; save it as .xlsx")
	}
	return main, nil
}

// findPart returns the related part of a kind, or else the part with the usual name. It returns "" if neither exists.
func (a *archive) findPart(related map[string]relationship, kind, usual string) string {
	found := ""
	for _, r := range related {
		// The comparison makes the result independent of the map's order.
		if r.kind == kind && a.part(r.part) != nil && r.part > found {
			found = r.part
		}
	}
	if found == "" && a.part(usual) != nil {
		return usual
	}
	return found
}

// readRelationships returns those of a part by their ids. The empty name stands for the whole file.
func (a *archive) readRelationships(ctx context.Context, from string) (map[string]relationship, error) {
	directory, file := path.Split(partKey(from))
	name := directory + "_rels/" + file + ".rels"
	related := map[string]relationship{}
	if a.part(name) == nil {
		return related, nil
	}
	count := 0
	err := a.scan(ctx, name, "Relationships", maxIndexPart, func(s *scanner, e element) {
		count++
		if count > maxEntries {
			s.fail(fmt.Errorf("the workbook links to more parts than the limit of %d", maxEntries))
		}
		related[e.get("Id")] = relationship{path.Base(e.get("Type")), a.resolve(directory, e.get("Target"))}
	})
	return related, err
}

// resolve returns the name of the part that a relationship's target refers to, or "" if there is no such part.
func (a *archive) resolve(directory, target string) string {
	target = strings.ReplaceAll(target, `\`, "/")
	if !strings.HasPrefix(target, "/") {
		target = path.Join(directory, target)
	}
	part := a.part(target)
	if unescaped, err := url.PathUnescape(target); part == nil && err == nil {
		part = a.part(unescaped)
	}
	if part == nil {
		return ""
	}
	return part.Name
}

// readIndex reads the list of sheets and the workbook's settings.
func (w *workbook) readIndex(ctx context.Context, name string, related map[string]relationship) error {
	used := map[string]bool{}
	return w.scan(ctx, name, "workbook", maxIndexPart, func(s *scanner, e element) {
		switch e.name {
		case "workbookPr":
			w.is1904 = isTrue(e.get("date1904"))
		case "calcPr":
			w.needsCalculation = isTrue(e.get("fullCalcOnLoad"))
		case "sheets":
			for child := range s.children() {
				added := newSheet(child, related)
				if added.part != "" && used[added.part] {
					s.fail(damaged("two sheets use the part %.100q", added.part))
				}
				if len(w.sheets) == maxEntries {
					s.fail(fmt.Errorf("the workbook has more sheets than the limit of %d", maxEntries))
				}
				used[added.part] = true
				w.sheets = append(w.sheets, added)
			}
		}
	})
}

func newSheet(e element, related map[string]relationship) sheet {
	r := related[e.get("id")]
	state := e.get("state")
	return sheet{
		name:     unescape(e.get("name")),
		part:     r.part,
		hidden:   state == "hidden" || state == "veryHidden",
		hasCells: r.kind == "worksheet" || r.part == "",
	}
}
