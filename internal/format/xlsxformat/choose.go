package xlsxformat

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/sluice-engine/sluice/internal/format"
)

// chooseSheet returns the sheet that the options name, or else the only visible sheet with values.
func (w *workbook) chooseSheet(ctx context.Context, o format.Options) (sheet, error) {
	if len(w.sheets) == 0 {
		return sheet{}, damaged("it has no sheets")
	}
	if o.Sheet != "" {
		return w.namedSheet(o.Sheet)
	}
	if only := w.sheets[0]; len(w.sheets) == 1 && only.hasCells && !only.hidden {
		return only, nil
	}
	var filled []sheet
	for _, s := range w.sheets {
		if s.hidden || !s.hasCells {
			continue
		}
		isFilled, err := w.isFilled(ctx, s, o)
		if err != nil {
			return sheet{}, fmt.Errorf("sheet %.64q: %w", s.name, err)
		}
		if isFilled {
			filled = append(filled, s)
		}
		if len(filled) > 1 {
			return sheet{}, fmt.Errorf("more than one visible sheet has values; set sheet to one of %s", w.sheetNames())
		}
	}
	if len(filled) == 0 {
		return sheet{}, fmt.Errorf("no visible sheet has values; set sheet to one of %s", w.sheetNames())
	}
	return filled[0], nil
}

func (w *workbook) namedSheet(name string) (sheet, error) {
	i := slices.IndexFunc(w.sheets, func(s sheet) bool { return strings.EqualFold(s.name, name) })
	if i < 0 {
		return sheet{}, fmt.Errorf("the workbook has no sheet %.64q; set sheet to one of %s", name, w.sheetNames())
	}
	if !w.sheets[i].hasCells {
		return sheet{}, fmt.Errorf("the sheet %.64q has no cells, as when it is a chart; set sheet to another of %s", name, w.sheetNames())
	}
	return w.sheets[i], nil
}

// isFilled reads a sheet up to its first value, which may be in a line that the options skip.
func (w *workbook) isFilled(ctx context.Context, s sheet, o format.Options) (bool, error) {
	o.SkipLines = 0
	for _, err := range w.rows(ctx, s, o) {
		return err == nil, err
	}
	return false, nil
}

// sheetNames lists the sheets for an error.
func (w *workbook) sheetNames() string {
	const maxListed = 50
	var names []string
	for i, s := range w.sheets {
		if i == maxListed {
			names = append(names, fmt.Sprintf("and %d more", len(w.sheets)-i))
			break
		}
		name := fmt.Sprintf("%.64q", s.name)
		if s.hidden {
			name += " (hidden)"
		}
		names = append(names, name)
	}
	return strings.Join(names, ", ")
}
