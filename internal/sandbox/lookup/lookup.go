package lookup

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"strconv"
	"strings"
)

// A Row is one row of a table. Its slices must not be changed. It has no Values if none was found.
type Row struct{ Columns, Values []string }

// Found reports whether r is a row of a table.
func (r Row) Found() bool { return len(r.Values) > 0 }

// A Finder returns the row of a table that has exactly this key. Only an unknown table is an error.
type Finder func(table, key string) (Row, error)

// Lookup returns the row for a key, which is a value of jq or of a script. A missing row
// is an error, unless the caller has a default.
func (find Finder) Lookup(table, key any, hasDefault bool) (Row, error) {
	name, isText := table.(string)
	if !isText {
		return Row{}, errors.New("the first argument of lookup must be the name of a table, as text")
	}
	texts := textsOf(key)
	if texts == nil {
		return Row{}, fmt.Errorf("a key of the table %s must be text or a number, not a list or an object", quote(name))
	}
	var row Row
	var err error
	for _, text := range texts {
		row, err = find(name, text)
		if err != nil || row.Found() {
			return row, err
		}
	}
	if hasDefault {
		return row, nil
	}
	shown := quote(texts[0])
	if key == nil {
		shown = "null"
	}
	if len(row.Columns) == 0 {
		return row, fmt.Errorf("the table %s has no key %s, since it has no rows", quote(name), shown)
	}
	return row, fmt.Errorf("the table %s has no key %s in its first column, %s", quote(name), shown, quote(row.Columns[0]))
}

// textsOf returns the ways in which a table may write a key, best first. It returns nil for a value that cannot be a key.
func textsOf(key any) []string {
	switch key := key.(type) {
	case nil:
		return []string{""} // no row has the empty key
	case string:
		return []string{strings.TrimSpace(key)}
	case bool, int, int64, *big.Int:
		return []string{fmt.Sprint(key)}
	case float64:
		return []string{strconv.FormatFloat(key, 'f', -1, 64)}
	case json.Number:
		return numberTexts(key.String())
	}
	return nil
}

// numberTexts returns a number as it is written, and then its plain form: 42 for 42.0 and 4.2e1.
func numberTexts(written string) []string {
	if !strings.ContainsAny(written, ".eE") {
		return []string{written}
	}
	if !strings.ContainsAny(written, "eE") {
		return []string{written, strings.TrimSuffix(strings.TrimRight(written, "0"), ".")}
	}
	number, err := strconv.ParseFloat(written, 64)
	if err != nil {
		return []string{written}
	}
	return []string{written, strconv.FormatFloat(number, 'f', -1, 64)}
}

// maxQuoted is the longest name or key that an error shows.
const maxQuoted = 80

// quote leaves out a long text and does not truncate it, because redaction would miss half a secret.
func quote(text string) string {
	if len(text) > maxQuoted {
		return fmt.Sprintf("(a text of %d bytes)", len(text))
	}
	return strconv.Quote(text)
}
