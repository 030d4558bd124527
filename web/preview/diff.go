package preview

import (
	"bytes"
	"encoding/hex"
	"iter"
	"slices"
	"strings"

	"github.com/sluice-engine/sluice/internal/format/formats"
	"github.com/sluice-engine/sluice/internal/format/lines"
)

const (
	// MaxCompared is how much of each body a diff reads.
	MaxCompared = 4 << 20
	// These limit what a diff shows.
	maxDiffLines = 1000
	maxLineBytes = 2000
)

// A Diff is the changes between two bodies.
type Diff struct {
	// Lines has a span for each line.
	Lines []Span
	// ByField says that the bodies were compared as values, so their spacing and the order of their keys did not count.
	ByField bool
	// HasArrows says that each line has the old and the new value of a field.
	HasArrows bool
	// Partial says that it covers only the start of the bodies, or of the changes.
	Partial bool
}

// NewDiff compares two bodies, in the way that the reader has asked to see them.
func NewDiff(before, after Body, as string) Diff {
	d := Diff{Partial: before.Cut || after.Cut}
	beforeText, _, beforeIsText := before.Text()
	afterText, _, afterIsText := after.Text()
	if as == AsFormatted && d.addFieldChanges(before, after) {
		return d
	}
	if as == AsHex || !beforeIsText || !afterIsText {
		beforeText = []byte(hex.Dump(before.Bytes[:min(len(before.Bytes), MaxBytes)]))
		afterText = []byte(hex.Dump(after.Bytes[:min(len(after.Bytes), MaxBytes)]))
		before.Cut = before.Cut || len(before.Bytes) > MaxBytes
		after.Cut = after.Cut || len(after.Bytes) > MaxBytes
		d.Partial = before.Cut || after.Cut
	} else if as == AsFormatted {
		if fields, ok := formats.Compare(beforeText, afterText, after.Cut); ok && !fields.HasPlainValues() {
			d.ByField = true
			d.addAll(fields.Lines())
			return d
		}
		beforeText = formatted(beforeText, before.Cut)
		afterText = formatted(afterText, after.Cut)
	}
	d.addAll(slices.Values(lineDiff(Body{Bytes: beforeText, Cut: before.Cut}, Body{Bytes: afterText, Cut: after.Cut})))
	return d
}

// addFieldChanges adds the changes of a format with plain values, which need not be all text. It reports whether there are any.
func (d *Diff) addFieldChanges(before, after Body) bool {
	fields, ok := formats.Compare(formats.TextOrBytes(before.Bytes, before.Charset), formats.TextOrBytes(after.Bytes, after.Charset), after.Cut)
	if ok && fields.HasPlainValues() {
		d.addAll(fields.Lines())
	}
	d.ByField = d.Lines != nil
	d.HasArrows = d.ByField
	return d.ByField
}

func formatted(text []byte, cut bool) []byte {
	_, spans := formats.Print(string(text), cut)
	if spans == nil {
		return text
	}
	return []byte(Preview{Spans: spans}.Text())
}

// lineDiff compares two texts. Where one is cut, what follows its end in the other is no change.
func lineDiff(before, after Body) []string {
	all := lines.Diff(wholeLines(before), wholeLines(after))
	isUnknown := func(line string) bool {
		return (after.Cut && line[0] == '-') || (before.Cut && line[0] == '+')
	}
	end := len(all)
	for end > 0 && (all[end-1][0] == '-' || all[end-1][0] == '+') {
		end--
	}
	all = append(all[:end], slices.DeleteFunc(all[end:], isUnknown)...)
	for len(all) > 0 && (before.Cut || after.Cut) && (all[len(all)-1][0] == ' ' || all[len(all)-1][0] == '@') {
		all = all[:len(all)-1]
	}
	return all
}

// wholeLines returns text that ends in a line break. It drops the last line of a cut text, which may be incomplete.
func wholeLines(text Body) string {
	end := bytes.LastIndexAny(text.Bytes, "\r\n") + 1
	if text.Cut || end == len(text.Bytes) {
		return string(text.Bytes[:end])
	}
	return string(text.Bytes) + "\n"
}

func (d *Diff) addAll(all iter.Seq[string]) {
	classes := map[byte]string{'+': "added", '-': "removed", '@': "hunk"}
	for line := range all {
		if len(d.Lines) == maxDiffLines {
			d.Partial = true
			return
		}
		if len(line) > maxLineBytes {
			line = strings.ToValidUTF8(line[:maxLineBytes], "") + "…"
			d.Partial = true
		}
		d.Lines = append(d.Lines, Span{Class: classes[line[0]], Text: strings.Replace(line, "\r", "␍␊", 1) + "\n"})
	}
}
