package xlsxformat

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"unicode/utf8"

	"github.com/sluice-engine/sluice/internal/format/xlsxformat/numfmt"
)

// styles give the number format of each cell.
type styles struct {
	// formatIDs has the id of each style's number format.
	formatIDs []int
	// codes has the formats that the workbook defines, and parsed has those that a cell has used.
	codes  map[int]string
	parsed map[string]numfmt.Format
}

func (t *styles) read(ctx context.Context, a *archive, part string) error {
	t.codes = map[int]string{}
	t.parsed = map[string]numfmt.Format{}
	return a.scan(ctx, part, "styleSheet", maxStylesPart, func(s *scanner, e element) {
		for child := range s.children() {
			switch {
			case e.name == "numFmts" && child.name == "numFmt":
				s.fail(t.addCode(child))
			case e.name == "cellXfs" && child.name == "xf":
				s.fail(t.addStyle(child))
			}
		}
	})
}

func (t *styles) addCode(e element) error {
	id, err := formatID(e)
	if err != nil {
		return err
	}
	code := e.get("formatCode")
	if utf8.RuneCountInString(code) > numfmt.MaxCode {
		return fmt.Errorf("a number format is longer than the limit of %d characters", numfmt.MaxCode)
	}
	if len(t.codes) == maxNumberFormats {
		return fmt.Errorf("the workbook has more number formats than the limit of %d", maxNumberFormats)
	}
	t.codes[id] = code
	return nil
}

func (t *styles) addStyle(e element) error {
	id, err := formatID(e)
	if err != nil {
		return err
	}
	if len(t.formatIDs) == maxStyles {
		return fmt.Errorf("the workbook has more cell styles than the limit of %d", maxStyles)
	}
	t.formatIDs = append(t.formatIDs, id)
	return nil
}

func formatID(e element) (int, error) {
	text := cmp.Or(e.get("numFmtId"), "0")
	id, err := strconv.Atoi(text)
	if err != nil {
		return 0, damaged("%.32q is not the id of a number format", text)
	}
	return id, nil
}

// format returns the number format of a style. A missing style is an error, because the number may be a date.
func (t *styles) format(style string) (numfmt.Format, error) {
	i, err := strconv.Atoi(cmp.Or(style, "0"))
	if err == nil && i == 0 && len(t.formatIDs) == 0 {
		return numfmt.Format{}, nil
	}
	if err != nil || i < 0 || i >= len(t.formatIDs) {
		return numfmt.Format{}, damaged("there is no cell style %.32q", style)
	}
	id := t.formatIDs[i]
	code := numfmt.Code(id, t.codes[id])
	f, found := t.parsed[code]
	if !found {
		f = numfmt.Parse(code)
		t.parsed[code] = f
	}
	return f, nil
}
