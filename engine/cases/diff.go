package cases

import (
	"bytes"
	"iter"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/sluice-engine/sluice/internal/format/formats"
	textlines "github.com/sluice-engine/sluice/internal/format/lines"

	"github.com/sluice-engine/sluice/internal/format/jsonvalue"
)

// The limits of a diff: its lines, and the bytes in each line.
const (
	maxDiffLines = 100
	maxLineBytes = 500
)

// textDiff returns how got differs from want, or "" if it does not.
func textDiff(want, got string) string {
	if want == got {
		return ""
	}
	lines := append([]string{"--- expected", "+++ actual"}, textlines.Diff(want, got)...)
	if len(lines) > maxDiffLines {
		lines = append(lines[:maxDiffLines], "…")
	}
	cut := false
	for i, line := range lines {
		lines[i] = printable(line)
		cut = cut || len(line) > maxLineBytes
	}
	if cut {
		lines = append(lines, firstDifference(want, got)...)
	}
	return strings.Join(lines, "\n")
}

// bodyDiff is [textDiff] for bodies. It shows their text, and by field if they are in a format that has fields.
func bodyDiff(want, got []byte, charset string) string {
	if bytes.Equal(want, got) {
		return ""
	}
	wantText := want
	if !isTypedHL7(want) {
		wantText = formats.TextOrBytes(want, "")
	}
	gotText := formats.TextOrBytes(got, charset)
	if isSameHL7(wantText, gotText) {
		return ""
	}
	if bytes.Equal(wantText, gotText) {
		return "the text is the same, but its charset or byte order mark differs\n" + textDiff(string(want), string(got))
	}
	comparison, ok := formats.Compare(wantText, gotText, false)
	if ok && !comparison.Format.ByValue {
		heading := []string{"--- expected", "+++ actual"}
		if comparison.HasPlainValues() {
			heading = []string{"expected → actual"}
		}
		if lines := firstLines(comparison.Lines()); lines != nil {
			return strings.Join(append(heading, lines...), "\n")
		}
	}
	return textDiff(string(wantText), string(gotText))
}

func firstLines(all iter.Seq[string]) (lines []string) {
	for line := range all {
		if len(lines) == maxDiffLines {
			return append(lines, "…")
		}
		lines = append(lines, printable(line))
	}
	return lines
}

// firstDifference shows the text around the first byte that differs, which a truncated line may not include.
func firstDifference(want, got string) []string {
	const around = 40
	at := 0
	for at < min(len(want), len(got)) && want[at] == got[at] {
		at++
	}
	near := func(text string) string { return printable(text[max(0, at-around):min(len(text), at+around)]) }
	return []string{"around the first difference:", "-" + near(want), "+" + near(got)}
}

// jsonDiff is like [textDiff], but compares JSON by value.
func jsonDiff(want, got []byte) string {
	wanted, wantOK := jsonvalue.Parse(want)
	actual, gotOK := jsonvalue.Parse(got)
	switch {
	case !gotOK && wantOK:
		return "it is not JSON\n" + textDiff(string(want)+"\n", string(got)+"\n")
	case !gotOK || !wantOK: // a masked secret has replaced a number
		return textDiff(string(want), string(got))
	case jsonvalue.Equal(wanted, actual):
		return ""
	}
	return textDiff(jsonvalue.Indented(wanted), jsonvalue.Indented(actual))
}

// printable returns text as one short line. It escapes every character that a terminal would hide or treat as
// a command.
func printable(text string) string {
	var out strings.Builder
	for text != "" && out.Len() < maxLineBytes {
		r, size := utf8.DecodeRuneInString(text)
		if strconv.IsPrint(r) && r != utf8.RuneError {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.Quote(text[:size]), `"`))
		}
		text = text[size:]
	}
	if text != "" {
		out.WriteString("…")
	}
	return out.String()
}
